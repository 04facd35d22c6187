"""The log of builds and snapshots."""
