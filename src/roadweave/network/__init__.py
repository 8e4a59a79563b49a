"""The road network, and the way from probability to it."""
