"""Existing road maps, from OSM or any vector file of lines."""
