"""Reads the files of models and functions, with their settings."""
