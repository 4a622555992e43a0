"""The public objects, which join the other parts."""
