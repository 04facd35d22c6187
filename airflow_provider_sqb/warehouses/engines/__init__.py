"""A package for each engine, and the parts that several of them share."""
