"""Tasks that wait for data."""
