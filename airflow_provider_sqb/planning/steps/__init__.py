"""Turns the stale models into the steps of a plan."""
