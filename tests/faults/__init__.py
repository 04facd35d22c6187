"""Seeded faults in live runs: kills, restarts of PostgreSQL, connections cut at a commit, and rival runs.

`play` strikes a `worker` that runs on a `world`, and `checks` compares what is left with what `project` says of itself.
benchmarks/faults.py plays many rounds.
"""
