"""Grids, windows and coordinate systems."""
