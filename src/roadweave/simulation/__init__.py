"""Simulated ground, drawn by code."""
