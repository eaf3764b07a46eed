"""The rasteriser against a ray caster that shares none of its code."""

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from repscope.stimuli.geometry.builtin import build
from repscope.stimuli.geometry.mesh import Part, assemble
from repscope.stimuli.geometry.textures import CLAMP, MIRROR, REPEAT, Texture
from repscope.stimuli.rendering.camera import DISTANCE, Camera
from repscope.stimuli.rendering.raster import rasterise
from repscope.stimuli.rendering.view import AMBIENT, DIRECT, look

WHITE = np.array([255, 255, 255], np.uint8)
OBLIQUE = Camera(rotation=37, elevation=24, diameter=0.8, position=(0.07, -0.04))
SQUARE = np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]], float)


def axes(camera):
    """The camera's right, up and backward directions, as columns in the object's coordinates."""
    return Rotation.from_euler(
        "xy", [-camera.elevation, -camera.rotation], degrees=True
    ).as_matrix()


def cast(triangles, camera, side):
    """Depth (inf for a miss), triangle, barycentric weights and direction of each pixel's ray."""
    right, up, back = axes(camera).T
    centres = (np.arange(side) + 0.5) / side - 0.5
    x, y = np.meshgrid(centres - camera.position[0], -centres - camera.position[1])
    spread = 2 * np.tan(np.arcsin(1 / DISTANCE)) / camera.diameter
    rays = spread * (x.reshape(-1, 1) * right + y.reshape(-1, 1) * up) - back
    # A ray's coordinates in the basis of the three corners, seen from the eye.
    weights = np.linalg.inv(triangles.transpose(0, 2, 1) - DISTANCE * back[:, None]) @ rays.T
    depths = np.where((weights >= 0).all(axis=1), 1 / weights.sum(axis=1), np.inf)
    face, pixel = depths.argmin(axis=0), np.arange(side**2)
    nearest = weights[face, :, pixel]
    return depths[face, pixel], face, nearest / nearest.sum(axis=1, keepdims=True), rays


def soup(**colors):
    """Triangles that cut through each other, wound both ways."""
    return assemble([Part(np.random.default_rng(0).normal(size=(25, 3, 3)), **colors)], "y")


def poster(**paint):
    return assemble([Part(np.pad(SQUARE, [(0, 0), (0, 0), (0, 1)]), **paint)], "y")


@pytest.mark.parametrize("camera", [OBLIQUE, Camera(200, -50), Camera(3, 90, diameter=2)])
@pytest.mark.parametrize("mesh", [soup(), build("chair", 0)])
def test_silhouette_and_depth(mesh, camera):
    depth, *_ = cast(mesh.triangles, camera, 48)
    face, nearness = rasterise(mesh.triangles, camera, 48)
    assert 100 < np.isfinite(depth).sum() < 48**2
    np.testing.assert_array_equal(face.ravel() > 0, np.isfinite(depth))
    np.testing.assert_allclose(nearness.ravel(), 1 / depth, rtol=1e-5)


@pytest.mark.parametrize("corners", [1, 3])
@pytest.mark.parametrize("antialias", [1, 3])
def test_colour_light_and_antialiasing(corners, antialias):
    mesh = soup(colors=np.random.default_rng(1).random((25, corners, 3)))
    depth, face, weights, rays = cast(mesh.triangles, OBLIQUE, 24 * antialias)
    a, b, c = mesh.triangles[face].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    normals *= -np.sign((normals * rays).sum(axis=1, keepdims=True))
    light = axes(OBLIQUE) @ Rotation.from_euler("xy", [-20, 60], degrees=True).apply([0, 0, 1])
    gain = AMBIENT + DIRECT * np.maximum(normals @ light, 0)
    samples = 255 * gain[:, None] * (weights[..., None] * mesh.colors[face]).sum(axis=1)
    samples[np.isinf(depth)] = background = np.array([10, 200, 90], np.uint8)
    expected = samples.reshape(24, antialias, 24, antialias, 3).mean(axis=(1, 3))
    image = look(mesh, OBLIQUE, 24, antialias).shade((60, 20), background, None)
    np.testing.assert_allclose(image, expected, atol=1)


@pytest.mark.parametrize(
    ("wrap", "fold"),
    [
        (REPEAT, lambda t: t % 1),
        (CLAMP, lambda t: t.clip(0, 1)),
        (MIRROR, lambda t: 1 - abs(t % 2 - 1)),
    ],
)
def test_a_texture_lies_in_perspective(wrap, fold):
    # Red rises with u and green with v, so each sample shows its own coordinates.
    ramp = (np.arange(16) * 16 + 8).astype(np.uint8)
    texels = np.stack(np.broadcast_arrays(ramp, ramp[::-1, None], np.uint8(0)), axis=2)
    mesh = poster(uv=2 * SQUARE - 0.5, texture=Texture(Image.fromarray(texels), (wrap, wrap)))
    depth, face, weights, _ = cast(mesh.triangles, OBLIQUE, 96)
    uv = (weights[..., None] * (2 * SQUARE - 0.5)[face]).sum(axis=1)[np.isfinite(depth)]
    inside = (abs(uv - uv.round()) > 1 / 32).all(axis=1)  # Off the seams, which are blended.
    shown = look(mesh, OBLIQUE, 96, 1).colors[inside, :2] * 255
    np.testing.assert_allclose(shown, (256 * fold(uv[inside])).clip(8, 248), atol=0.1)


def test_a_fine_texture_blurs_instead_of_aliasing():
    checks = Image.fromarray(np.indices((512, 512)).sum(axis=0) % 2 == 0).convert("RGB")
    view = look(poster(uv=SQUARE, texture=Texture(checks)), OBLIQUE, 32, 2)
    np.testing.assert_allclose(view.colors, 0.5, atol=0.01)


@pytest.mark.parametrize("side", [32, 33])
def test_no_crack_opens_along_an_edge_through_the_samples(side):
    covered = rasterise(poster().triangles, Camera(), side)[0] > 0
    np.testing.assert_array_equal(covered, np.outer(covered.any(axis=1), covered.any(axis=0)))


def test_faces_in_one_plane_do_not_speckle():
    square = np.pad(SQUARE, [(0, 0), (0, 0), (0, 1)])
    mesh = assemble([Part(square), Part(square[..., [1, 0, 2]] * [-1, 1, 1] + [1, 0, 0])], "y")
    assert rasterise(mesh.triangles, OBLIQUE, 200)[0].max() == 2
