"""The formulas. Arrays in, arrays out."""
