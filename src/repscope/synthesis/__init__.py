"""What the analyses that search for stimuli share: batches, starts and results."""
