"""Read a column as keys, labels, numbers, times or ids, and judge predicates."""
