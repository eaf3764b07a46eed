"""Programs that replay a recorded graph faster than the module: cropped, folded and rounded."""
