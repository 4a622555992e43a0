"""Show tables in a terminal, a file or a page. Computes nothing."""
