"""Reads the files of metrics."""
