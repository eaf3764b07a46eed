"""One file for each question that repscope answers. Nothing here writes or prints."""
