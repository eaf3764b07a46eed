"""Constraints, stimulus spaces and optimisers, for any batched function."""
