"""The decomposition of any set of images, with its sums on the host and on a device."""

import numpy as np
import pytest
import torch
import xarray as xr
from factors import brute, toys
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import repscope as rs
from repscope.factorial import sums
from repscope.presentation import kept
from repscope.variance import backends
from repscope.variance.decomposition import Decomposition
from repscope.variance.layout import Layout

DEVICE = backends.Device(torch.device("cpu"))


@st.composite
def experiments(draw):
    """Cells of a grid, or with gaps and repeats, and responses of which some never vary."""
    shape = draw(st.lists(st.integers(2, 5), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    cells = brute.grid(*shape)
    if draw(st.booleans()):
        cells = rng.choice(cells, draw(st.integers(3, 60)))
    values = brute.simulate(cells, draw(st.sampled_from([1, 7, 1100])), rng)
    values[:, 1 : draw(st.sampled_from([1, 1030]))] = 0
    values[rng.random(len(values)) < 0.2] = values[0]
    values[-1] += 1
    values = values * draw(st.sampled_from([1e-6, 1, 1e6]))
    outer = draw(st.integers(0, len(shape) - 1))
    order = np.argsort(cells[:, outer], kind="stable")
    return Layout(cells[order], shape, outer), torch.from_numpy(values[order])


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(experiments(), st.integers(1, 20), st.booleans(), st.sampled_from([backends.HOST, DEVICE]))
def test_any_set_in_any_batches_equals_least_squares(experiment, batch, reduced, on):
    layout, responses = experiment
    responses = responses.bfloat16() if reduced else responses
    with Decomposition(layout, responses.shape[1], reduced=reduced, on=on) as split:
        for part in responses.split(batch):
            split.add(on.take(part))
        terms = split.finish()
    values = responses.double().numpy()
    assert_allclose(terms.share, brute.shares(values, layout.cells), atol=1e-5 if reduced else 1e-9)
    assert_allclose(terms.variance, values.var(axis=0).sum(), rtol=1e-5)
    assert not (terms.total_effect < terms.share[:-2] - 1e-5).any()
    assert all(terms.dimension[k] <= layout.freedom(k) for k in range(layout.factors))
    assert terms.total_dimension == brute.dimension(values)


@pytest.mark.parametrize(
    ("design", "options"), [(toys.observed(), {}), (toys.design(), {"samples": 60})]
)
def test_a_device_gives_the_hosts_result_and_is_not_waited_for(design, options, monkeypatch):
    model, events = toys.network()[1], []
    options |= {"layers": ["0", "2"], "identity": "style", "exact_size": 4096}
    expected = rs.factors(model, design, **options)

    class Watched(backends.Device):
        def get(self, array):
            events.append("wait")
            return super().get(array)

    for module in (sums, kept):
        monkeypatch.setattr(module, "backend", lambda where, _=0: Watched(where))
    monkeypatch.setattr(backends, "_blocks", lambda n, _: [slice(0, n // 2), slice(n // 2, n)])
    monkeypatch.setattr("repscope.models.devices.batch_size", lambda *_: 10)
    result = rs.factors(model, design, progress=lambda *_: events.append("batch"), **options)
    assert events[:5] == ["batch"] * 5
    xr.testing.assert_allclose(result, expected, atol=1e-4)


def test_threads_share_the_features(monkeypatch):
    cells = brute.grid(4, 5)
    values = brute.simulate(cells, 120_000, np.random.default_rng(0))
    alone = brute.streamed(values, cells, 20, exact_size=2**20)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    shared = brute.streamed(values, cells, 20, exact_size=2**20)
    assert_allclose(shared.share, brute.shares(values, cells), atol=1e-12)
    assert_allclose(shared.embedding, alone.embedding)
    assert shared.total_dimension == alone.total_dimension
