"""Turns results into text. Nothing here reads a project or opens a warehouse."""
