"""Carries out a strategy's operations on a warehouse."""
