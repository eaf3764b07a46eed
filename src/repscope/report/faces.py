"""The face task's table and figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from repscope.report.style import COLOURS, CONTROL, Results, by_depth, new_figure, styled
from repscope.results import table


def accuracies(results: Results) -> pd.DataFrame:
    """A row for each result of `faces`."""
    frame = pd.concat(map(table, by_depth(results, "accuracy")), ignore_index=True)
    return frame[["model", "layer", "features", "accuracy", "standard_error"]]


@styled
def matching(results: Results) -> Figure:
    """Each result's accuracy by fold, with the mean and its standard error, and its ROC curve."""
    listed = by_depth(results, "accuracy")
    figure = new_figure(9, max(3.4, 0.3 * len(listed) + 1))
    folds, roc = figure.subplots(1, 2, width_ratios=(1.3, 1))
    for row, result in enumerate(listed):
        colour = COLOURS[row % len(COLOURS)]
        each = 100 * result["fold_accuracy"].data
        folds.plot(each, row + np.linspace(-0.15, 0.15, len(each)), ".", color=colour, alpha=0.4)
        mean, error = (100 * float(result[name]) for name in ("accuracy", "standard_error"))
        folds.errorbar(mean, row, xerr=error, fmt="o", color=colour, capsize=3)
        roc.plot(*roc_curve(result["same"], result["score"])[:2], color=colour, lw=1.2)
    names = [f"{result['model'].item()} {result['layer'].item()}" for result in listed]
    folds.set_yticks(range(len(listed)), names)
    folds.axvline(50, color=CONTROL, ls="--", lw=1)
    folds.set(xlabel="accuracy, %", ylim=(len(listed) - 0.5, -0.5))
    roc.plot([0, 1], [0, 1], color=CONTROL, ls="--", lw=1)
    roc.set(xlabel="mismatched pairs accepted", ylabel="matched pairs accepted", aspect="equal")
    return figure
