"""What differs between engines: connections, statements, catalog reads and snapshots."""
