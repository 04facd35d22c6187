"""Reads the files of a project into frozen definitions."""
