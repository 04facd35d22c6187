"""The ways in which a step writes: whole, by partition, by cursor, or whole in batches."""
