"""The DuckDB file that keeps counts from night to night."""
