"""Baselines, intervals, comparisons, curves, findings and gates. No I/O."""
