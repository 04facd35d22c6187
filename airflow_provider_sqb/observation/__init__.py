"""Reads what planning needs: state, the catalog and the sources' snapshots. It writes nothing."""
