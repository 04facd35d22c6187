"""Plans with no warehouse to ask."""
