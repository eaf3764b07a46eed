"""What `survey` keeps of a pass: spreads, photographs and tolerances."""
