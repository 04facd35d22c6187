"""Partitions and cursors as ranges on a line of integers: seconds of UTC for time, or the values themselves."""
