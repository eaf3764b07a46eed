"""Analyses as jobs whose results are stored as they finish."""
