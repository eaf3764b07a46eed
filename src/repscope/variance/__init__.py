"""Splitting the variance of responses among factors, in one pass. Arrays in, arrays out."""
