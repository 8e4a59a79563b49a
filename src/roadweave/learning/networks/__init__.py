"""The segmenters that `--arch` names."""
