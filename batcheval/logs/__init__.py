"""Find logs, find each role's column, and read raw values."""
