"""A second family of histories: partitioned models among tables and views, late data and restatements.

shapes, recipes    queries over `day`, `k` and `v`, and the models made of them
data, history      what happens to a project
play, tally        what the product makes of it
"""
