"""The ways to take a snapshot of a source."""
