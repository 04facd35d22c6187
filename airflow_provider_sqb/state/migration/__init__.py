"""Reads state that an earlier release wrote, and brings it to the current format."""
