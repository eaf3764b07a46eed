"""The steps themselves: their constraints, their threads, and what they read from a device."""

import math
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from neurons import BRIEF, known, small_cnn
from torch.overrides import TorchFunctionMode

import repscope as rs
from repscope.models import evaluator
from repscope.models.fast.streams import end_if_stopped, in_streams
from repscope.search import runs
from repscope.search.sphere import Ring, angle_between, dot, length, unit


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(3, 3000), st.floats(0.01, math.pi / 2), st.floats(0, 3), st.floats(-12, 12))
def test_steps_keep_the_energy_and_the_angle(size, angle, stride, decades):
    axes, *vectors = torch.randn(12, 4, size, generator=torch.Generator().manual_seed(size))
    ring = Ring(unit(axes), angle)
    # Almost along the axis, where rounding does most harm.
    direction = ring.direction(10**decades * (axes + 1e-4 * vectors[0]))
    for vector in vectors[1:]:
        tangent = unit(ring.tangent(direction, 10**decades * vector))
        assert dot(tangent, direction).abs().max() < 1e-3
        direction = ring.step(direction, torch.tensor(stride), tangent)
    points = ring.point(ring.direction(direction))
    np.testing.assert_allclose(length(points), 1, atol=1e-5)
    np.testing.assert_allclose(angle_between(points, ring.axis), angle, atol=1e-5)


class Reads(TorchFunctionMode):
    """Counts the calls that would wait for an accelerator."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        masks = any(getattr(index, "dtype", None) is torch.bool for index in indices)
        waiting = ("__bool__", "__float__", "__int__", "item", "tolist", "nonzero", "cpu", "numpy")
        self.count += masks or name in waiting
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("analysis", ["optimal", "population"])
def test_a_step_between_reviews_reads_nothing_back(analysis, monkeypatch):
    monkeypatch.setitem(runs.STEPS_A_REVIEW, "cpu", 1000)
    model, counts = rs.Model(small_cnn(), (3, 16, 16), mean=0.5, std=0.25), []
    for steps in (1, 10, 30):  # the first fills the caches
        with Reads() as reads:
            getattr(rs, analysis)(model, "4", 1, energy=9.0, effort=replace(BRIEF, steps=steps))
        counts.append(reads.count)
    assert counts[1] == counts[2] > 0


def test_rare_reviews_give_the_known_answers(monkeypatch):
    monkeypatch.setitem(runs.STEPS_A_REVIEW, "cpu", runs.STEPS_A_REVIEW["accelerator"])
    energy = rs.tuning(known(lambda c, xp: c[:, :2].norm(dim=1, keepdim=True)))
    np.testing.assert_allclose([energy.invariance, energy.selectivity], [[1], [0]], atol=0.01)
    silent = rs.optimal(known(lambda c, xp: (c[:, :1] - 0.95).relu() ** 2), energy=1.0)
    assert silent.response.item() == pytest.approx(0.05**2, rel=1e-2)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_streams_find_what_one_thread_does(two_threads, monkeypatch):
    model = rs.Model(small_cnn(), (3, 16, 16))
    alone = rs.optimal(model, "4", effort=BRIEF)
    monkeypatch.setattr(evaluator, "WORTH_A_STREAM", 1)
    threads = set()
    shared = rs.optimal(
        model, "4", effort=BRIEF, progress=lambda *_: threads.add(threading.get_ident())
    )
    assert len(threads) > 1 and torch.get_num_threads() == 2
    np.testing.assert_allclose(shared.response, alone.response, rtol=1e-2)
    np.testing.assert_array_equal(shared.evaluations, alone.evaluations)


def test_an_error_in_one_stream_stops_the_others(two_threads):
    stopped = []

    def work(fails):
        assert torch.get_num_threads() == 1
        if fails:
            raise KeyboardInterrupt
        try:
            for _ in range(3000):
                end_if_stopped()
                time.sleep(0.01)
        except CancelledError:
            stopped.append(True)
            raise

    with pytest.raises(KeyboardInterrupt):
        in_streams(work, [False, True], 2)
    assert stopped == [True]
