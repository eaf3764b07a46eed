"""Optimisers and paths on the unit sphere, for any batched function."""
