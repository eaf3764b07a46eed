"""Results lined up for tests: across layers, models, performance and training."""
