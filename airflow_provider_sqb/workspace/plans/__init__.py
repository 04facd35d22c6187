"""Makes the plans of a workspace: observes what planning needs, and hands it to the pure planner."""
