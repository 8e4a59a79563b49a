"""Scores that compare a network or a mask with the truth."""
