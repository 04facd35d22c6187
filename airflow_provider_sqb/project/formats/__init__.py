"""Reads files and folders, and parses the formats that a project uses."""
