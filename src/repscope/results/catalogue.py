"""The analyses and their measures: all that storage, tests and the report know of each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

ENDS = ("low", "high")  # a searched measure's bounds are called NAME_low and NAME_high


@dataclass(frozen=True)
class Measure:
    """A number for each unit or reference."""

    meaning: str
    marks: Mapping[str, float] = field(default_factory=dict)  # figures draw a line at the first
    limits: tuple[float, float] = (0, 1)
    # How far a much longer search may move it down and up, as multiples of what the last runs
    # changed. benchmarks/convergence.py checks these.
    drift: tuple[float, float] = (-0.75, 0.75)
    slack: float = 0.002  # how much further, each way


@dataclass(frozen=True)
class Analysis:
    """A kind of result. Its section of the page is report/templates/NAME.html."""

    title: str
    figure: str  # the function of `repscope.report` that draws it, if any does
    rows: tuple[str, ...] | None = None  # the dimensions of a row of its table, if it has one
    # Raised whenever the same settings would give other numbers, so that stored work is neither
    # reused nor compared with new.
    algorithm: int = 1
    centre: str = ""  # for a search, the stimulus that an item's others belong to
    measures: Mapping[str, Measure] = field(default_factory=dict)  # for `compare` and `correlate`
    numbers: Mapping[str, Measure] = field(default_factory=dict)  # what else the page explains
    tested: tuple[str, ...] = ()  # by a summary, where each one more costs the others power

    @property
    def item(self) -> str:
        """What a search has a row for: unit, or reference."""
        return self.rows[0] if self.rows else ""

    @property
    def explained(self) -> dict[str, Measure]:
        return {**self.measures, **self.numbers}


@dataclass(frozen=True)
class Estimate:
    """A kind of number that forward passes give for each layer and term."""

    label: str  # which the term's name follows
    notable: float  # the least difference worth a claim: two shuffled twins can differ by less


ESTIMATES = {
    "accuracy": Estimate("decoding of", 0.05),
    "R2": Estimate("decoding of", 0.1),
    "tolerance": Estimate("tolerance of", 0.15),
    "share": Estimate("share of", 0.01),
    "retrieval": Estimate("retrieval across", 0.05),
}
_CAPACITY = (
    "How different 20 invariant stimuli are: 0.22 for copies, 0.51 for unrelated directions."
)
_CAPACITY_MARKS = {"unrelated": 0.51, "copies": 0.22}
_OF_UNITS = {
    "complexity": Measure(
        "How many spatial frequencies the optimal stimulus needs: "
        "near 0 for a grating, 0.89 for white noise.",
        {"white noise": 0.89, "grating": 0},
        drift=(-0.4, 0.4),
        slack=0.026,  # another peak has another
    ),
    "invariance": Measure(
        "How far the best path stays above the cosine: "
        "0 for a linear unit, 1 if it loses no response.",
        {"linear unit": 0, "no loss": 1},
        (-3, 1),
        (-0.05, 0.3),
    ),
    "selectivity": Measure(
        "How far the worst path lies below the cosine: "
        "0 for a linear unit, about 1 if the response is lost at once, and more if it goes below "
        "the blank's.",
        {"linear unit": 0, "lost at once": 1},
        (-1, 3),
        (-0.1, 0.75),
    ),
    "half_angle": Measure(
        "How far an image must be from the optimum to get only half its response, as an angle in "
        "radians: 1.05 for a linear unit, near 0 if it is lost at once.",
        {"linear unit": math.pi / 3, "lost at once": 0},
        (0, math.pi / 2),
        (-0.6, 0.25),
        0.01,
    ),
    "capacity": Measure(_CAPACITY, _CAPACITY_MARKS, drift=(-0.65, 0.3), slack=0.006),
    "explanation_power": Measure(
        "How closely the nearest 1% of natural patches match the optimal stimulus: "
        "a cosine, from 0 to 1.",
        {"no match": 0, "same": 1},
        drift=(-0.5, 0.5),
        slack=0.08,
    ),
}
_UNEXPLAINED = Measure(
    "The share of the invariant set that no transformation explains: "
    "0 if they are all that the unit tolerates, near 1 for random directions.",
    {"none": 0, "all": 1},
)
_REVERSED = Measure(
    "The share of its response that the optimal clip keeps when it is played backwards: "
    "near 0 for a unit that is selective for direction.",
    {"lost": 0, "kept": 1},
)
_OF_OPTIMA = {
    "natural_ratio": Measure(
        "The optimum's gain over the blank, divided by that of the natural max: "
        "1 if the search found nothing better. It is large where no patch suited the unit.",
        {"a photograph": 1},
    ),
    "response": Measure(
        "The response to the optimal stimulus, in the layer's own units: "
        "read it against the baseline and the natural max."
    ),
    "natural_max": Measure(
        "The highest response to the few natural patches that were tried, at this one position."
    ),
    "baseline": Measure("The response to the blank, which is 0 on the normalised scale."),
}
_OF_POPULATIONS = {
    "invertibility": Measure(
        "How much an image rebuilt from the responses looks like the original: "
        "SSIM, 1 for a perfect copy.",
        {"perfect copy": 1, "unlike": 0},
        (-1, 1),
        slack=0.012,
    ),
    "invariance": Measure(
        "How little the responses need change as the image does: 1 if they need not change at all.",
        {"unrelated": math.exp(-1), "no change": 1},
        drift=(-0.1, 0.5),
    ),
    "selectivity": Measure(
        "How much the responses can change as the image does: "
        "0 if they cannot, near 1 if they change at once.",
        {"no change": 0, "at once": 1},
        drift=(-0.1, 0.5),
    ),
    "capacity": Measure(_CAPACITY, _CAPACITY_MARKS, drift=(-0.9, 0.3), slack=0.015),
    **{
        f"{name}_alignment": Measure(
            f"How unlike natural changes the {kind} directions are: "
            "0 if as natural as the reference, higher for noise.",
            {"as natural": 0},
            (-1, 1),
            slack=0.008,
        )
        for name, kind in (("invariance", "invariant"), ("selectivity", "selective"))
    },
}
_OF_INVERSIONS = {
    "mismatch": Measure(
        "How far the inversions' responses are from the reference's: 0 for a perfect match, 1 for "
        "an unrelated image. Above 0.5 the search has failed.",
        {"matched": 0, "failed": 0.5},
    )
}
_SEARCH = 10  # the algorithm that the searches share
_UNIT, _REFERENCE = ("unit",), ("reference",)

# In the page's order.
ANALYSES = {
    "tsai_cox": Analysis("Tsai & Cox (2016)", "tsai_cox.curves", ("quantity",)),
    "aubry_russell": Analysis("Aubry & Russell (2015)", "aubry_russell.overview"),
    "survey": Analysis("Survey", "surveyed", ("layer", "unit"), 2),
    "tuning": Analysis(
        "Searches", "portraits", _UNIT, _SEARCH, "optimal", _OF_UNITS,
        {"unexplained": _UNEXPLAINED, "reversed_response": _REVERSED} | _OF_OPTIMA,
        tested=("half_angle", "selectivity", "invariance", "capacity", "complexity"),
    ),
    "optimal": Analysis("Optimal stimuli", "gallery", _UNIT, _SEARCH, "optimal", {}, _OF_OPTIMA),
    "visualize": Analysis("Pictures", "unit_pictures", _UNIT, _SEARCH, "picture"),
    "diverse": Analysis("Diverse sets", "diverse_sets", _UNIT, _SEARCH, "optimal", {}, _OF_OPTIMA),
    "population": Analysis(
        "Populations", "inversions", _REFERENCE, _SEARCH, "stimulus", _OF_POPULATIONS,
        _OF_INVERSIONS, tested=("invertibility", "invariance"),
    ),
    "invert": Analysis(
        "Inversions", "inversion_sets", _REFERENCE, _SEARCH, "stimulus", {}, _OF_INVERSIONS
    ),
    "evaluate": Analysis("On another model", "transfer", _UNIT),  # or its source's references
    "factors": Analysis("Scene factors", "shares", ("layer", "term"), 4),
    "decode": Analysis("Decoding", "decoding", ("layer", "term"), 3),
    "similarity": Analysis("Similarity", "similarities", ("layer_a", "layer_b"), 2),
    "activations": Analysis("Activations", "", ("layer",)),
    "neighbors": Analysis("Nearest views", "nearest", ("photo", "rank"), 2),
    "faces": Analysis("Face pair matching", "matching", ()),
    "compare": Analysis("Comparisons", "distributions", ("measure",)),
    "correlate": Analysis("Correlations", "correlations", ("measure",)),
}  # fmt: skip
SEARCHES = {name: each for name, each in ANALYSES.items() if each.centre}
MEASURED = {name: each for name, each in ANALYSES.items() if each.measures}
