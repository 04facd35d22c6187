"""The statements that a plan shows, for another tool to run."""
