"""Snapshots from the metadata of Iceberg tables, which an engine or a pyiceberg catalog reads."""
