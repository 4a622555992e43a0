"""Turn raw labels into classes."""
