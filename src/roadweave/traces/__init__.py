"""GPS traces: read, cleaned, drawn as feature maps, and matched to roads."""
