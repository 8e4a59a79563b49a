"""Model folders, and running them over a scene."""
