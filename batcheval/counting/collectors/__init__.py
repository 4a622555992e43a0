"""What one scan gathers from the batches."""
