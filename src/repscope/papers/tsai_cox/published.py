"""What Tsai and Cox report. Means and spreads are read from their figures."""

# For shallow and deep networks, the mean and the standard deviation.
MEANS = {
    "accuracy": {"shallow": (73.1, 1.1), "deep": (73.7, 2.0)},
    "complexity": {"shallow": (0.53, 0.12), "deep": (0.74, 0.13)},
    "invariance": {"shallow": (0.67, 0.22), "deep": (0.76, 0.17)},
    "selectivity": {"shallow": (0.0, 0.0), "deep": (0.59, 0.18)},
    "capacity": {"shallow": (0.30, 0.03), "deep": (0.42, 0.04)},
}
BEST_ACCURACY = 77.6
DISTANCES = {"complexity": 0.39, "invariance": 0.07, "selectivity": 6.42, "capacity": 1.27}
# Spearman's rho against accuracy. The paper's population selectivity is 1 minus ours, so its -0.24
# stands here with the other sign.
CORRELATIONS = {
    "invertibility": 0.64,
    "explanation_power": 0.60,
    "selectivity_alignment": -0.56,
    "invariance_alignment": -0.44,
    "capacity": -0.39,
    "invariance": -0.31,
    "selectivity": 0.24,
}
COMBINED, EXPLAINED = 0.84, 0.71
# Its units' selectivity appears to be divided by pi^2/10, and ours is by pi^2/8.
SELECTIVITY_SCALE = 1.25
