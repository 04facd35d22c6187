"""Runs audits and checks contracts."""
