"""Parametric chairs, cars, sofas, toilets and beds, so that a 3-D analysis needs no download.

Sizes are in metres, with y up and the front towards +z. Styles differ in their parts as well as
in their proportions.
"""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from repscope.stimuli.geometry.mesh import GREY, Mesh, Part, assemble
from repscope.stimuli.geometry.solids import box, leaned, loft, mirrored, outline, rod

# A solid, alone or with its shade of grey.
_Solids = Iterator[np.ndarray | tuple[np.ndarray, float]]

_DARK, _LIGHT = 0.2, 0.9


def build(kind: str, index: int) -> Mesh:
    """Style number `index` of one of `CLASSES`, the same in every run."""
    rng = np.random.default_rng([zlib.crc32(kind.encode()), index])
    shaded = (item if isinstance(item, tuple) else (item, GREY) for item in CLASSES[kind](rng))
    return assemble([Part(solid, np.array(grey)) for solid, grey in shaded], up="y")


def _legs(rng: Generator, width: float, depth: float, height: float, radius: float) -> np.ndarray:
    x, z = width / 2 - 1.5 * radius, depth / 2 - 1.5 * radius
    splay, taper = rng.choice([0, 0.15]) * height, rng.uniform(0.55, 1)
    sides = int(rng.choice([4, 12]))
    legs = [
        rod((x, height, end * z), (x + splay, 0, end * (z + splay)), radius, taper, sides)
        for end in (-1, 1)
    ]
    return mirrored(*legs)


def _panel(rng: Generator, width: float, height: float, radius: float) -> np.ndarray:
    """A chair's back or a bed's head, standing on the origin: solid, or a frame of some kind."""
    kind = rng.choice(["solid", "padded", "slats", "ladder", "pad", "cross"])
    if kind in ("solid", "padded"):
        thickness = 2 * radius if kind == "solid" else rng.uniform(0.07, 0.13)
        return box((0, height / 2, 0), (width, height, thickness), 0.05 * (kind == "padded"))
    x, rail = width / 2 - radius, rng.uniform(0.04, 0.12)
    solids = [mirrored(rod((x, 0, 0), (x, height + rng.choice([0, 0.05]), 0), radius))]
    if kind == "pad":
        rail = height * rng.uniform(0.35, 0.65)
    solids.append(box((0, height - rail / 2, 0), (width, rail, 2.2 * radius), radius))
    if kind == "slats":
        for at in np.linspace(-x, x, int(width / rng.uniform(0.07, 0.13)) + 2)[1:-1]:
            solids.append(rod((at, 0, 0), (at, height - rail, 0), 0.6 * radius))
    elif kind == "ladder":
        for at in np.linspace(0, height - rail / 2, rng.integers(3, 6))[1:-1]:
            solids.append(box((0, at, 0), (2 * x, 0.6 * rail, radius)))
    elif kind == "cross":
        solids.append(mirrored(rod((-x, 0, 0), (x, height - rail, 0), 0.7 * radius)))
    return np.concatenate(solids)


def _chair(rng: Generator) -> _Solids:
    width, depth, height = rng.uniform([0.38, 0.38, 0.36], [0.62, 0.55, 0.56])
    thickness, radius = rng.uniform([0.025, 0.013], [0.11, 0.028])
    x, z, top = width / 2 - radius, depth / 2 - radius, height + thickness
    yield box(
        (0, height + thickness / 2, 0), (width, thickness, depth), float(rng.choice([0, 0.04]))
    )
    back = _panel(rng, width, rng.uniform(0.3, 0.75), radius)
    yield leaned(back, rng.uniform(0, 18), (0, 0, 0)) + np.array([0, top - 0.01, -z])

    base = rng.choice(["legs", "swivel", "pedestal", "sled", "sides"], p=[0.5, 0.2, 0.1, 0.1, 0.1])
    if base == "legs":
        yield _legs(rng, width, depth, height, 1.2 * radius)
    elif base == "swivel":
        yield rod((0, 0.1, 0), (0, height, 0), 0.03)
        for angle in np.linspace(0, 2 * np.pi, rng.integers(4, 7), endpoint=False):
            tip = (0.6 * width * np.sin(angle), 0.06, 0.6 * width * np.cos(angle))
            yield rod((0, 0.12, 0), tip, 0.025, 0.7)
            yield box((tip[0], 0.025, tip[2]), (0.05, 0.05, 0.05), 0.025)
    elif base == "pedestal":
        profile = [(0, 0.9 * width), (0.02, 0.9 * width), (0.07, 0.08), (height, 0.06)]
        yield loft([outline((0, y, 0), across, across) for y, across in profile])
    elif base == "sled":
        yield mirrored(rod((x, height, z), (x, 0, z), radius), rod((x, 0, z), (x, 0, -z), radius))
        yield rod((-x, 0, -z), (x, 0, -z), radius)
    else:
        yield mirrored(box((x, height / 2, 0), (2 * radius, height, depth)))

    arms = rng.choice(["none", "open", "closed"], p=[0.5, 0.35, 0.15])
    rest = rng.uniform(0.16, 0.25)
    if arms == "open":
        post = rod((x, top, 0.7 * z), (x, top + rest, 0.7 * z), radius)
        yield mirrored(post, box((x, top + rest, -0.03), (0.055, 0.03, depth), 0.012))
    elif arms == "closed":
        yield mirrored(box((width / 2, height + rest / 2, 0), (0.08, rest + 0.08, depth), 0.03))


def _sofa(rng: Generator) -> _Solids:
    seats = int(rng.integers(2, 5))
    seat, depth, clearance = rng.uniform([0.5, 0.75, 0.03], [0.72, 1.0, 0.2])
    frame, cushion, back, thickness = rng.uniform([0.1, 0.1, 0.3, 0.12], [0.25, 0.18, 0.65, 0.25])
    width, deck, rounding = seats * seat, clearance + frame, rng.uniform(0.01, 0.09)
    rear, lean, loose_backs = (thickness - depth) / 2, rng.uniform(0, 14), rng.random() < 0.6
    yield _legs(rng, width, depth, clearance, rng.uniform(0.025, 0.05))
    yield box((0, clearance + frame / 2, 0), (width, frame, depth), rounding / 3)
    backrest = box((0, deck + back / 2, rear), (width, back + cushion, thickness), rounding)
    yield leaned(backrest, lean, (0, deck, rear))

    chaise = rng.choice([0, seats - 1, -1], p=[0.15, 0.15, 0.7])
    for index in range(seats):
        x, extra = (index + 0.5) * seat - width / 2, 0.7 * (index == chaise)
        yield box((x, deck + cushion / 2, extra / 2), (seat, cushion, depth + extra), rounding)
        if extra:
            yield box((x, deck / 2, (depth + extra) / 2), (seat, deck, extra), rounding / 3)
        if loose_backs:
            centre = (x, deck + cushion + back / 2, rear + thickness / 2 + 0.06)
            yield leaned(box(centre, (0.97 * seat, back, 0.16), 0.07), lean + 4, (0, deck, rear))

    arms = rng.choice(["block", "rolled", "open", "none"], p=[0.45, 0.25, 0.15, 0.15])
    across, top = rng.uniform(0.08, 0.28), deck + cushion + back * rng.uniform(0.3, 0.75)
    x, z = (width + across) / 2, depth / 2
    if arms in ("block", "rolled"):
        yield mirrored(
            box((x, (top + clearance) / 2, 0), (across, top - clearance, depth), rounding)
        )
    if arms == "rolled":
        yield mirrored(rod((x + 0.03, top, -z), (x + 0.03, top, z + 0.01), 0.7 * across, sides=20))
    elif arms == "open":
        x = width / 2 + 0.03
        posts = [box((x, top / 2, end * (z - 0.03)), (0.06, top, 0.06)) for end in (-1, 1)]
        yield mirrored(*posts, box((x, top, 0), (0.09, 0.04, depth)))


def _bed(rng: Generator) -> _Solids:
    width, length, clearance = rng.uniform([0.9, 1.9, 0.02], [2.0, 2.2, 0.3])
    frame, mattress, head, radius = rng.uniform([0.08, 0.14, 0.4, 0.02], [0.3, 0.3, 1.0, 0.045])
    rim, deck, z = rng.choice([0.04, 0.04, 0.3]), clearance + frame, length / 2 + radius
    kind = rng.choice(["plain", "footboard", "canopy", "bunk"], p=[0.4, 0.36, 0.12, 0.12])
    pillows, blanket = 1 + (width > 1.25), rng.uniform(0.3, 0.75) * length
    yield _legs(rng, width + rim, length, clearance, 1.4 * radius)
    yield _panel(rng, width, head + mattress, radius) + np.array([0, deck, -z])
    for y in [deck, deck + 1.1] if kind == "bunk" else [deck]:
        top = y + mattress
        yield box((0, y - frame / 2, 0), (width + rim, frame, 2 * (z + radius)))
        yield box((0, y + mattress / 2, 0), (width, mattress, length), 0.06), _LIGHT
        cover = (width + 0.03, 0.7 * mattress, blanket)
        yield box((0, top - 0.3 * mattress, (length - blanket) / 2 + 0.01), cover, 0.05)
        for x in (np.arange(pillows) + 0.5) * width / pillows - width / 2:
            size = (0.75 * width / pillows, 0.13, 0.4)
            yield box((x, top + 0.05, 0.3 - z), size, 0.065), _LIGHT
    if kind == "footboard":
        yield _panel(rng, width, mattress + 0.35 * head, radius) + np.array([0, deck, z])
    elif kind != "plain":
        x, y = width / 2 + radius, deck + rng.uniform(1.55, 1.8)
        posts = [rod((x, 0, end), (x, y, end), 1.2 * radius) for end in (-z, z)]
        rails = [rod((0, y, end), (x, y, end), radius) for end in (-z, z)]
        yield mirrored(*posts, *rails, rod((x, y, -z), (x, y, z), radius))


def _toilet(rng: Generator) -> _Solids:
    width, length, height = rng.uniform([0.33, 0.42, 0.36], [0.43, 0.58, 0.46])
    squareness = float(rng.choice([2, 2.4, 3, 5]))
    waist = rng.uniform(0.45, 0.9)
    foot = rng.uniform(1, 1.3)
    floor = 0.14 if rng.random() < 0.2 else 0.0  # Some hang on the wall.
    rear, waist = -length / 2, 0.5 * waist if floor else waist

    def ring(y: float, scale: float, setback: float = 0) -> np.ndarray:
        centre = (0, y, setback * (1 - scale) * rear)
        return outline(centre, scale * width, scale * length, squareness)

    outside = [ring(floor, min(foot * waist, 1), 0.6)] + [
        ring(floor + (height - floor) * up, waist + (1 - waist) * swell, 0.6)
        for up, swell in [(0.15, 0), (0.4, 0.1), (0.6, 0.55), (0.8, 0.9), (1, 1)]
    ]
    inside = [ring(height, 0.75), ring(height - 0.08, 0.62), ring(height - 0.15, 0.25)]
    yield loft(outside + inside)
    tank_width, tank_height, tank_depth = rng.uniform([0.32, 0.25, 0.14], [0.54, 0.45, 0.23])
    z, rounding = rear - tank_depth / 2, rng.uniform(0.005, 0.06)
    neck = (width * rng.uniform(0.5, 0.8), height - floor, tank_depth + 0.16)
    yield box((0, (height + floor) / 2, z + 0.08), neck, 0.03)

    lid = loft([ring(height + 0.005, 1.02), ring(height + 0.03, 1.02), ring(height + 0.04, 0.9)])
    if (state := rng.choice(["shut", "open", "none"], p=[0.35, 0.5, 0.15])) != "none":
        yield leaned(lid, 88 * (state == "open"), (0, height + 0.02, rear + 0.04)), _LIGHT

    tank = rng.choice(["low", "high", "valve"], p=[0.72, 0.1, 0.18])
    bottom = height + (rng.uniform(0.55, 0.9) if tank == "high" else 0)
    top = bottom + tank_height
    yield rod((0, height, z), (0, top, z), 0.022)
    if tank == "valve":
        yield rod((-0.06, top, z), (0.13, top, z), 0.035, 0.5)
    else:
        yield box((0, (bottom + top) / 2, z), (tank_width, tank_height, tank_depth), rounding)
        yield box((0, top, z), (tank_width + 0.02, 0.04, tank_depth + 0.02), rounding)
        yield rod((0, top, z), (0, top + 0.03, z), 0.025), _DARK


# Body height, cabin height, and where the cabin starts and ends from the tail (0) to the nose (1).
_CARS = [
    (0.62, 0.48, 0.17, 0.72),  # saloon
    (0.62, 0.55, 0.02, 0.74),  # hatchback
    (0.50, 0.36, 0.14, 0.64),  # coupe
    (0.82, 0.60, 0.02, 0.70),  # off-roader
    (0.85, 0.85, 0.01, 0.88),  # van
    (0.72, 0.58, 0.40, 0.75),  # pick-up
]


def _car(rng: Generator) -> _Solids:
    body, cabin, start, end = _CARS[rng.integers(len(_CARS))] * rng.uniform(0.92, 1.08, 4)
    length, width, nose, tail = rng.uniform([3.5, 1.6, 0.55, 0.8], [5.0, 2.0, 0.92, 1.0])
    wheel, squareness = 0.18 + body * rng.uniform(0.2, 0.32), int(rng.choice([4, 6, 12]))
    floor, x, z = 0.7 * wheel, width / 2, length / 2
    belt = floor + body

    def section(along: float, across: float, high: float) -> np.ndarray:
        flat = outline((0, 0, 0), across * width, high * body, squareness)
        return flat[:, [0, 2, 1]] + [0, floor + high * body / 2, (along - 0.5) * length]

    stations = [(0, 0.88, 0.85 * tail), (0.02, 0.97, tail), (0.2, 1, 1), (end, 1, 1)]
    yield loft([section(*at) for at in [*stations, (0.97, 0.96, nose), (1, 0.84, 0.8 * nose)]])

    # The cabin is a dark frustum of glass, under a roof on pillars.
    back, front, roof = (start - 0.5) * length, (end - 0.5) * length, belt + cabin
    rakes = cabin * rng.uniform([0.1, 0.5], [0.5 if start < 0.1 or start > 0.3 else 1.4, 1.3])
    sill = np.array([[0.88 * x, belt - 0.15, back + 0.1], [0.88 * x, belt - 0.15, front]])
    eave = np.array([[0.72 * x, roof, back + 0.1 + rakes[0]], [0.72 * x, roof, front - rakes[1]]])
    yield loft([np.vstack([edge, edge[::-1] * [-1, 1, 1]]) for edge in (sill, eave)]), _DARK
    span = eave[1, 2] - eave[0, 2]
    yield box((0, roof, eave[:, 2].mean()), (1.5 * x + 0.06, 0.08, span + 0.12), 0.04)
    for share in np.linspace(0, 1, 2 + int(span / 1.1)):
        ends = [(edge[0] + share * (edge[1] - edge[0])).tolist() for edge in (sill, eave)]
        yield mirrored(rod(ends[0], ends[1], 0.05, sides=6))

    for axle in np.array([-1, 1]) * z * rng.uniform(0.56, 0.68):
        inner, outer = (x - 0.25, wheel, axle), (x + 0.02, wheel, axle)
        yield mirrored(rod(inner, outer, wheel, sides=24)), _DARK
        yield mirrored(rod(inner, (x + 0.03, wheel, axle), 0.58 * wheel, sides=16)), _LIGHT
    lamps = floor + 0.52 * nose * body
    yield mirrored(box((0.58 * x, lamps, z - 0.02), (0.3, 0.13, 0.08), 0.04)), _LIGHT
    yield box((0, lamps - 0.02, z - 0.02), (0.6 * x, 0.16, 0.06)), _DARK
    yield mirrored(box((0.6 * x, floor + 0.6 * tail * body, -z), (0.3, 0.1, 0.05))), _DARK
    if start > 0.1 and rng.random() < 0.3:  # A spoiler.
        yield box((0, belt + 0.16, 0.2 - z), (0.9 * width, 0.04, 0.28))
        yield mirrored(box((0.55 * x, belt, 0.2 - z), (0.05, 0.3, 0.14)))


CLASSES = {"chair": _chair, "car": _car, "sofa": _sofa, "toilet": _toilet, "bed": _bed}
