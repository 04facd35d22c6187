"""Runs one step, or a whole plan on threads."""
