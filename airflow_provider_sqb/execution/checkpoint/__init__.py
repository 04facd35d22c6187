"""What a step checks in state before it writes, and records there afterwards."""
