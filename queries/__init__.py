"""The views of a history, one SQL file each."""
