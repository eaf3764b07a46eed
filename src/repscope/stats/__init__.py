"""Permutation tests. Arrays in, arrays out."""
