"""Turn sources into logs, and open their bytes."""
