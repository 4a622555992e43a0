"""The file, its commits and its formats."""
