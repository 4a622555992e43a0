"""Bring the rows of one example together: its truth, its repeats and its baselines."""
