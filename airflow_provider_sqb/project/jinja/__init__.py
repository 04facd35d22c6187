"""Renders templates. Only `project.templates` imports this, and only when it has something to render."""
