"""The formulas. Arrays in, arrays out."""

# The changes of an optimal stimulus that `tuning` tries, with what their amounts count.
TRANSFORMATIONS = {
    "shift": "Moved across its stripes, by a multiple of its radius.",
    "rotation": "Turned about its centre, in degrees.",
    "scale": "Enlarged or shrunk, in octaves.",
    "mirror": "Flipped left to right (0), or top to bottom (90).",
    "phase": "Its stripes moved under a fixed envelope, in degrees: 180 is the negative.",
    "hue": "Its colours turned about the grey axis, in degrees.",
    "contrast": "Strong parts raised against faint ones at the same energy, in octaves of the "
    "exponent.",
}

# Each analysis's measures, with what they mean and what they are to be read against.
MEASURES = {
    "tuning": {
        "complexity": "How many spatial frequencies the optimal stimulus needs: "
        "near 0 for a grating, 0.89 for white noise.",
        "invariance": "How far the best path stays above the cosine: "
        "0 for a linear unit, 1 if it loses no response.",
        "selectivity": "How far the worst path falls below the cosine: "
        "0 for a linear unit, about 1 if the response is lost at once.",
        "capacity": "How different 20 invariant stimuli are: "
        "0.22 for copies, 0.51 for unrelated directions.",
        "explanation_power": "How closely the nearest 1% of natural patches match the optimal "
        "stimulus: a cosine, from 0 to 1.",
    },
    "population": {
        "invertibility": "How much an image rebuilt from the responses looks like the original: "
        "SSIM, 1 for a perfect copy.",
        "invariance": "How little the responses need change as the image does: "
        "1 if they need not change at all.",
        "selectivity": "How much the responses can change as the image does: "
        "0 if they cannot, near 1 if they change at once.",
        "capacity": "How different 20 invariant stimuli are: "
        "0.22 for copies, 0.51 for unrelated directions.",
        "invariance_alignment": "How unlike natural changes the invariant directions are: "
        "0 if as natural as the reference, higher for noise.",
        "selectivity_alignment": "How unlike natural changes the selective directions are: "
        "0 if as natural as the reference, higher for noise.",
    },
}
