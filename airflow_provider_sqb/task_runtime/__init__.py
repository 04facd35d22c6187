"""What the operators do while their tasks run."""
