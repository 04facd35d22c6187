"""Promotes, compares and removes environments."""
