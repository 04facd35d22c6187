"""The operations and queries that several strategies share."""
