model: daily
dimensions:
  day: {type: time}
measures:
  pages: {aggregation: sum, expression: pages}
  days: {aggregation: count}
ratios:
  pages_a_day: {numerator: pages, denominator: days}
