"""CSV files that become tables: how they are laid out, which types they hold, and their rows."""
