"""What planning starts from: state, the catalog, the sources' snapshots and the selection."""
