"""What needs a look."""
