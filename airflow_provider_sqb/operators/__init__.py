"""The tasks that plan and build a project."""
