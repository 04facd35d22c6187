"""Finds out which models are stale, why, and which of their rows must be written."""
