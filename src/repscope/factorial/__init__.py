"""What `factors` does with a pass over a design: its sums, checks and result."""
