"""Holds a local sandbox to its totals of memory, disk and processes."""
