"""The text of SQL statements. Nothing here connects."""
