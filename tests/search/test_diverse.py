import numpy as np
import pytest
from cells import bank
from neurons import BRIEF, basis, known

import repscope as rs


def members(result):
    """The set's coordinates in `basis`."""
    return result.diverse_set.data[0].reshape(-1, 36) @ basis().T


@pytest.mark.parametrize("share", [0.85, 0.5])
def test_a_linear_unit_spreads_evenly_over_the_ring(share):
    result = rs.diverse(known(lambda c, xp: c[:, 0] + 3), share=share, count=5, energy=1)
    assert result.diverse_set_angle.data == pytest.approx(np.arccos(share), abs=5e-3)
    assert members(result)[:, 0].min() >= share - 1e-5
    # A regular simplex, in the directions that the unit ignores.
    apart = np.arccos(share**2 - (1 - share**2) / 4)
    assert result.diversity.item() == pytest.approx(apart, abs=0.01)


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_an_energy_model_spreads_its_phases_evenly(effort):
    model = known(lambda c, xp: c[:, :2].norm(dim=1))
    even, odd = members(rs.diverse(model, energy=1, effort=effort))[:, :2].T
    phases = np.sort(np.arctan2(odd, even))
    assert np.diff(phases, append=phases[0] + 2 * np.pi) == pytest.approx(np.pi / 4, abs=0.05)
    assert np.hypot(even, odd) == pytest.approx(0.85, abs=5e-3)


def test_sets_stay_in_range_and_complex_cells_have_the_wider_ones():
    module, model = bank(4)
    result = rs.diverse(model, count=4, energy=4.0, in_range=True, effort="quick")
    assert abs(result.diverse_set).max() == 1 and result.diverse_set_response.min() >= 0.85 - 1e-5
    assert np.sqrt((result.diverse_set**2).sum(["channel", "y", "x"])).data == pytest.approx(
        4, 1e-4
    )
    assert list(result.diversity > 1.3) == module.is_complex.tolist()


def test_a_silent_unit_has_no_set():
    result = rs.diverse(known(lambda c, xp: (c[:, :2] - xp.tensor([0, 9])).relu()), effort=BRIEF)
    assert list(result.status.data) == ["ok", "silent"]
    assert list(rs.table(result).diversity.isna()) == [False, True]


@pytest.mark.parametrize("options", [{"share": 85}, {"share": 0}, {"count": 1}, {"count": 2.5}])
def test_bad_settings(options):
    with pytest.raises(rs.RepscopeError, match=next(iter(options))):
        rs.diverse(known(lambda c, xp: c[:, 0]), **options)
