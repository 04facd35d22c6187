"""The errors and warnings of a plan."""
