"""The versions of a plan's document."""

PLAN_VERSION = 1
"""Of the public fields. Raise it when one of them changes its meaning."""

WORK_VERSION = 2
"""Of each step's private `work`. Raise it when a field changes, or when the same work is to be run differently."""
