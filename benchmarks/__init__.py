"""Speed, memory and simulations. See docs/performance.md."""
