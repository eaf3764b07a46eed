"""Splitting the variance of responses among factors, in one pass. Arrays in, arrays out."""

from repscope.variance.decomposition import EXACT_SIZE, Decomposition, Terms
from repscope.variance.layout import Layout
from repscope.variance.retrieval import Retrieval
from repscope.variance.sampling import balanced_sample, one_factor_changes, spread_sample
from repscope.variance.sketch import NotFinite, Sketch, columns
from repscope.variance.sums import LevelSums

__all__ = [
    "EXACT_SIZE",
    "Decomposition",
    "Layout",
    "LevelSums",
    "NotFinite",
    "Retrieval",
    "Sketch",
    "Terms",
    "balanced_sample",
    "columns",
    "one_factor_changes",
    "spread_sample",
]
