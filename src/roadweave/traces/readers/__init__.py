"""One module for each kind of trace file. Each yields batches of columns by role."""
