"""Plans an environment, its promotion and its removal."""
