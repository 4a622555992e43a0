"""Turn counts into metric tables. No I/O."""
