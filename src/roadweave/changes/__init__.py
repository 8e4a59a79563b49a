"""How the roads that were found differ from a map."""
