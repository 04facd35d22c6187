MODEL (
    materialized table,
    description "Orders and revenue by day",
);

-- Reading `orders` by name is what makes this model run after it.
select ordered_on, count(*) as orders, sum(amount) as revenue
from orders
group by ordered_on
