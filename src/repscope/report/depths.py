"""Several models on the same axes: measures and shares against depth, and against training."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from repscope.inference.by_depth import Stage, latest, stages_by_model
from repscope.inference.contrasts import ALL_STAGES, TESTED, depth_tests, model_tests
from repscope.inference.estimates import best_of_both, beyond_twin, estimates
from repscope.inference.shares import by_stimuli, shares
from repscope.inference.training import over_training
from repscope.report.findings.words import label
from repscope.report.style import AS_TWIN, CONTROL, looks_of, new_figure, styled
from repscope.results.catalogue import MEASURED
from repscope.stats.permutation import stars

# Two panels across, so that the text can still be read on a phone.
WIDTH, ROW = 5.8, 2.05
PERCENTAGES = ("accuracy", "share", "retrieval")
MOST_POINTS, MOST_NAMED = 100, 8
Place = tuple[str, str]  # a model and a layer


@styled
def beside_twins(results: Iterable[xr.Dataset]) -> Figure | None:
    """Up to six measures against depth: the first decoded, and those most unlike the twin's.

    Dashed lines are the shuffled twins. None without `survey`, `decode` or `factors`.
    """
    if (table := estimates(latest(results))).empty:
        return None
    decoded = best_of_both(table[table["analysis"] == "decode"])
    ranked = table.loc[beyond_twin(table).abs().sort_values(ascending=False, kind="stable").index]
    keys, names = [], ["stimuli", "measure"]
    for rows, count in (
        (decoded, 2),
        *((ranked[ranked["analysis"] == x], 2) for x in ("survey", "factors")),
    ):
        keys += rows.drop_duplicates(names)[names].head(count).to_numpy().tolist()
    looks = looks_of(sorted(table["model"].unique()))
    twin: dict[str, Any] = AS_TWIN | {"lw": 1.1, "marker": ""}
    legend = looks | (
        {"shuffled twin": twin | {"color": CONTROL}} if table["twin"].notna().any() else {}
    )
    figure, panels = _panels(len(keys), legend)
    places = _depth_axes(panels, {(x.model, x.layer): x.depth for x in table.itertuples()})  # type: ignore[misc]
    for key, axes in zip(keys, panels, strict=True):
        rows = table[(table[names] == key).all(axis=1)]
        for model, line in rows.groupby("model"):
            x, look = [places[str(model), layer] for layer in line["layer"]], looks[str(model)]
            _line(axes, x, line["value"], line, look)
            axes.plot(x, line["twin"], **look | twin)
        axes.set_title(key[1])
        if rows["kind"].iloc[0] in PERCENTAGES:
            _percent_axis(axes)
        else:
            axes.set_ylim(max(min(axes.get_ylim()[0], 0), -1.05), 1.05)
    return figure


@styled
def across_depth(results: Iterable[xr.Dataset]) -> Figure | None:
    """The main measures against relative depth: each unit or reference, and 95% intervals.

    The band is the bounds of each mean.

    With one model, the stars in a title are for its change with depth. With several, those above a
    stage are for a difference between models there. None without `tuning` or `population`.
    """
    listed = latest(results)
    found = {analysis: stages_by_model(listed, analysis) for analysis in TESTED}
    keys = [
        (analysis, name)
        for analysis, models in found.items()
        for name in TESTED[analysis]
        if any(name in stage.result for stages in models.values() for stage in stages)
    ]
    if not keys:
        return None
    looks = looks_of(sorted({model for models in found.values() for model in models}))
    tests = model_tests(listed) if len(looks) > 1 else depth_tests(listed)
    tests = tests[tests["significant"]]
    figure, panels = _panels(len(keys), looks if len(looks) > 1 else {})
    every = [s for models in found.values() for trend in models.values() for s in trend]
    places = _depth_axes(panels, {(stage.model, stage.layer): stage.depth for stage in every})
    for (analysis, measure), axes in zip(keys, panels, strict=True):
        for model, stages in found[analysis].items():
            # Models of one architecture would hide each other.
            aside = 0.03 * ((list(looks).index(model) + 0.5) / len(looks) - 0.5)
            x = [places[model, stage.layer] + aside for stage in stages]
            lows, highs = np.transpose([stage.bounds(measure) for stage in stages])
            axes.fill_between(x, lows, highs, color=looks[model]["color"], alpha=0.15, lw=0)
            _trend(axes, x, stages, measure, looks[model])
        _baseline(axes, analysis, measure)
        own = tests[(tests["analysis"] == analysis) & (tests["measure"] == measure)]
        whole = own if len(looks) == 1 else own[own["layer_a"] == ALL_STAGES]
        axes.set_title(f"{label(analysis, measure)} {stars(whole['holm'].min())}".strip())
        if len(looks) > 1:
            _stars(axes, own)
    return figure


@styled
def shares_across_depth(results: Iterable[xr.Dataset]) -> Figure | None:
    """Each term's share against relative depth, for the stimuli that most models were shown.

    A sampled design has 95% intervals. None without `factors`.
    """
    if not (groups := by_stimuli(latest(results))):
        return None
    models = {str(result["model"].item()): result for result in groups[0]}
    terms, looks = groups[0][0]["term"].to_numpy().tolist(), looks_of(models)
    figure, panels = _panels(len(terms), looks if len(looks) > 1 else {})
    layers = [(model, result["depth"].to_series()) for model, result in models.items()]
    places = _depth_axes(panels, {(m, name): x for m, own in layers for name, x in own.items()})
    for term, axes in zip(terms, panels, strict=True):
        for model, result in models.items():
            trend = shares(result, term)
            _line(
                axes,
                [places[model, layer] for layer in trend.index],
                trend["share"],
                trend,
                looks[model],
            )
        axes.set_title(term)
        _percent_axis(axes)
    figure.supylabel("share of the variance", fontsize="medium")
    return figure


@styled
def across_steps(results: Iterable[xr.Dataset]) -> Figure | None:
    """Each measure and share against the step, a line for each layer. None without checkpoints."""
    table = over_training(results)
    if table["step"].nunique() < 2:
        return None
    names = table["layer"] if table["run"].nunique() == 1 else table["run"] + " " + table["layer"]
    looks = looks_of(names[table["depth"].argsort(kind="stable")].unique())
    by_measure = table.groupby(["analysis", "measure"], sort=False)
    figure, panels = _panels(len(by_measure), looks)
    steps = np.unique(table["step"])
    for ((analysis, measure), rows), axes in zip(by_measure, panels, strict=True):
        for name, line in rows.groupby(names):
            _line(axes, line["step"], line["value"], line, looks[name])
        axes.set_title(label(str(analysis), str(measure)))
        if rows["kind"].iloc[0] in PERCENTAGES:
            _percent_axis(axes)
        elif analysis in MEASURED:
            _baseline(axes, str(analysis), str(measure))
        _step_axis(axes, steps)
    return figure


def _panels(count: int, legend: dict[str, dict[str, Any]]) -> tuple[Figure, list[Axes]]:
    rows, longest = math.ceil(count / 2), max(map(len, legend), default=1)
    across = max(min(70 // (longest + 8), len(legend)), 1)
    figure = new_figure(WIDTH, ROW * rows + 0.2 * math.ceil(len(legend) / across) + 0.15)
    if legend:
        handles = [Line2D([], [], ms=4, **look) for look in legend.values()]
        figure.legend(handles, list(legend), loc="outside upper center", ncols=across)
    grid = figure.add_gridspec(rows, min(count, 2))
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def _line(axes: Axes, x: Any, y: Any, ends: pd.DataFrame, look: dict[str, Any]) -> None:
    errors = np.array([y - ends["low"], ends["high"] - y]).clip(min=0)
    axes.errorbar(x, y, errors, ms=4, lw=1.4, elinewidth=1, **look)


def _trend(
    axes: Axes, x: list[float], stages: list[Stage], measure: str, look: dict[str, Any]
) -> None:
    for place, values in zip(x, (stage.values(measure) for stage in stages), strict=True):
        shown = values.iloc[:: math.ceil(len(values) / MOST_POINTS) or 1]
        spread = 0.025 * np.linspace(-1, 1, len(shown) + 2)[1:-1]
        axes.plot(place + spread, shown, ".", color=look["color"], ms=4.5, alpha=0.4, mew=0)
    ends = pd.DataFrame([stage.mean(measure) for stage in stages], columns=["mean", "low", "high"])
    # The interval of two references can dwarf all else, so it does not set the axis.
    limits = axes.dataLim.frozen()
    _line(axes, x, ends["mean"], ends, look)
    axes.dataLim.set(limits)


def _baseline(axes: Axes, analysis: str, measure: str) -> None:
    name, value = next(iter(MEASURED[analysis].measures[measure].marks.items()))
    axes.update_datalim([(0, value)], updatex=False)
    axes.axhline(value, color=CONTROL, lw=0.8, ls="--", zorder=0)
    low, high = axes.dataLim.intervaly
    room = max(high - low, 0.1)
    above = value > (low + high) / 2
    axes.set_ylim(low - (0.05 if above else 0.14) * room, high + 0.14 * room)
    axes.annotate(
        name, (1, value), (0, 2 if above else -2), xycoords=axes.get_yaxis_transform(),
        textcoords="offset points", ha="right", va="bottom" if above else "top",
        color="#555555", fontsize="small",
    )  # fmt: skip


def _stars(axes: Axes, tests: pd.DataFrame) -> None:
    """Mark the stages at which some pair of models differs, in a row above the data."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.06 * (high - low))
    stages = tests.dropna(subset="depth")
    for _, near in stages.groupby((stages["depth"].astype(float) * 8).round()):
        axes.text(
            near["depth"].mean(), 1, stars(near["holm"].min()),
            transform=axes.get_xaxis_transform(), ha="center", va="top",
        )  # fmt: skip


def _percent_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0), max(1.05 * high, 0.05))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _depth_axes(panels: list[Axes], depths: dict[Place, float]) -> dict[Place, float]:
    """Label the axes, and place each layer: by name for one model, and else by relative depth."""
    if len({model for model, _ in depths}) == 1 and len(depths) <= MOST_NAMED:
        ordered = sorted(depths, key=depths.__getitem__)
        places = {place: (rank + 0.5) / len(ordered) for rank, place in enumerate(ordered)}
        names = [name if len(name) <= 14 else f"…{name[-13:]}" for _, name in ordered]
        for axes in panels:
            axes.set_xticks(
                [*places.values()], names, rotation=30, ha="right", rotation_mode="anchor"
            )
            axes.set_xlim(0, 1)
        return places
    deepest = max(0.1, *depths.values())
    for axes in panels:
        axes.set_xlim(-0.05 * deepest, 1.07 * deepest)
    for axes in panels[-2:]:
        axes.set_xlabel("relative depth")
    return depths


def _step_axis(axes: Axes, steps: np.ndarray) -> None:
    axes.set_xlabel("step")
    # Checkpoints at 1, 10, 100 and so on would pile up at the left.
    if steps[0] >= 0 and np.ptp(steps) > 8 * (np.median(steps) - steps[0]):
        first = 10 ** np.floor(np.log10(steps[steps > 0][0]))
        axes.set_xscale("symlog", linthresh=first)
        axes.set_xlim(0.7 * steps[0] or -0.15 * first, 1.4 * steps[-1])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if steps[-1] >= 1e4 else "{x:g}")
