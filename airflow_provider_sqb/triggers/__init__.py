"""What waits for data in the triggerer."""
