"""Which roads a disaster cut, and who is cut off."""
