"""How much the package takes. Each limit lies well above real use, and what passes it is refused at once."""

MB = 2**20

# Files

MOST_TEXT_BYTES = 10 * MB
"""Of a file that is read whole: SQL, a template, Python, TOML, YAML or JSON."""
MOST_FOLDER_DEPTH = 32
MOST_SETTINGS_DEPTH = 32
"""Lists and groups inside each other, in a header, TOML, YAML or JSON."""

# Queries. One that passes these still runs as it is written, and counts as reading every column.

MOST_TOKENS = 500_000
MOST_NESTING = 100
"""Brackets and CASEs inside each other."""
MOST_TERM_TOKENS = 2_000
"""With no comma, AND, OR, arithmetic or clause between them."""
MOST_JOINS = 1_000
"""Of one SELECT and those around it."""
MOST_PARSED_PER_TOKEN = 50
"""Nodes that the parser makes, with those that it discards as it backtracks."""
MOST_QUERY_COLUMNS = 32_768
MOST_TRACED_COLUMNS = 1_000_000
"""Of all the CTEs, subqueries, branches and joins of a model together."""
MOST_NESTED_RECURSIONS = 4

# Plans

MOST_VIEW_DEPTH = 500
"""Views and functions that read each other, with no table between them."""
MOST_INLINED_CALLS = 1_000
"""In one query, on an engine that stores no functions."""
MOST_STEPS = 50_000
MOST_BATCHES = 200_000
"""Of one step."""
MOST_PLAN_BYTES = 500 * MB
MOST_XCOM_BYTES = 32 * MB
"""Of one step, when it travels to a task of its own."""
