"""Land use from imagery and travel demand."""
