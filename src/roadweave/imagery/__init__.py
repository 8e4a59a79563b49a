"""Opening rasters and reading them window by window."""
