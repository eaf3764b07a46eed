"""A pinhole camera that circles the unit sphere."""

import math
from typing import NamedTuple

import numpy as np

DISTANCE = 4.0
"""From the camera to the object's centre, in radii: the object spans 29 degrees."""


class Camera(NamedTuple):
    """A pose, and where its picture lies in the frame.

    Size and position zoom and shift the picture. Moving the object instead would also change
    which sides of it show, and mix those factors with the viewpoint.
    """

    rotation: float = 0.0
    """Degrees about the vertical. At 0 the front faces the camera; it then turns to the right."""
    elevation: float = 0.0
    """Degrees above the horizontal."""
    diameter: float = 1.0
    """The unit sphere's width in the picture, as a fraction of the frame."""
    position: tuple[float, float] = (0.0, 0.0)
    """The picture's shift to the right and upwards, as fractions of the frame."""

    def matrix(self) -> np.ndarray:
        """The rotation from object axes to camera axes: x right, y up, z towards the camera."""
        turn, tilt = math.radians(self.rotation), math.radians(self.elevation)
        cos, sin = math.cos(turn), math.sin(turn)
        about_y = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        cos, sin = math.cos(tilt), math.sin(tilt)
        return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ about_y

    def projection(self, side: int) -> np.ndarray:
        """The 3 x 4 matrix from (x, y, z, 1) to depth times (column, row, 1).

        Whole columns and rows are the centres of the samples in a frame of `side` by `side`.
        """
        focal = side * self.diameter / 2 * math.sqrt(DISTANCE**2 - 1)
        column = side * (0.5 + self.position[0]) - 0.5
        row = side * (0.5 - self.position[1]) - 0.5
        lens = np.array([[focal, 0, -column], [0, -focal, -row], [0, 0, -1]])
        return lens @ np.column_stack([self.matrix(), [0, 0, -DISTANCE]])
