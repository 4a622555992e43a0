"""The tables that come from scores."""
