"""What each number of a unit or a reference means, and what to read it against."""

from repscope.measures import MEASURES

_OF_UNITS = {
    "unexplained": "The share of the invariant set that no transformation explains: "
    "0 if they are all that the unit tolerates, near 1 for random directions.",
    "natural_ratio": "The optimum's gain over the blank, divided by the best natural patch's: "
    "1 if the search found nothing better than a photograph.",
    "response": "The response to the optimal stimulus, in the layer's own units: "
    "read it against the baseline and the natural max.",
    "natural_max": "The highest response to a natural patch: at the baseline if none drives it.",
    "baseline": "The response to the blank, which is 0 on the normalised scale.",
}
MEANINGS = {
    "optimal": {name: line for name, line in _OF_UNITS.items() if name != "unexplained"},
    "tuning": MEASURES["tuning"] | _OF_UNITS | MEASURES["tuning"],
    "population": MEASURES["population"]
    | {
        "mismatch": "How far the inversions' responses are from the reference's: 0 for a perfect "
        "match, 1 for an unrelated image. Above 0.5 the search has failed."
    },
}
# The values that the lines above name, to be marked on each measure's scale.
_CAPACITY = {"copies": 0.22, "unrelated": 0.51}
BASELINES = {
    "optimal": {"natural_ratio": {"a photograph": 1}},
    "tuning": {
        "complexity": {"grating": 0, "noise": 0.89},
        "invariance": {"linear": 0, "no loss": 1},
        "selectivity": {"linear": 0, "lost at once": 1},
        "capacity": _CAPACITY,
        "explanation_power": {"no match": 0, "same": 1},
        "unexplained": {"none": 0, "all": 1},
        "natural_ratio": {"a photograph": 1},
    },
    "population": {
        "invertibility": {"unlike": 0, "copy": 1},
        "invariance": {"unrelated": 0.37, "no change": 1},
        "selectivity": {"no change": 0, "at once": 1},
        "capacity": _CAPACITY,
        "invariance_alignment": {"as natural": 0},
        "selectivity_alignment": {"as natural": 0},
        "mismatch": {"matched": 0, "failed": 0.5},
    },
}
