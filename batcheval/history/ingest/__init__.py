"""Decide what is new in the sources, and count it."""
