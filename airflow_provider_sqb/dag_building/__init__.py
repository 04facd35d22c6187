"""Turns a project's graph into tasks, while a DAG file is parsed."""
