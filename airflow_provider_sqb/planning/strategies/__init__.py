"""The ways of writing a model. Each turns facts about a table into a list of operations."""
