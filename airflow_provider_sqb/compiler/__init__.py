"""Joins a project and the facts about its SQL into a graph."""
