"""Kernels that know nothing of logs or labels."""
