"""A network in the forms that other programs read."""
