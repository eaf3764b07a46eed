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
