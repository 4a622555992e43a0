"""Turn rows into counts that add."""
