"""A z-buffer renderer in Numba: rasterise a pose once, then shade it any number of times."""
