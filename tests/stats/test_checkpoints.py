"""A profile's checkpoints are known as such, and get no p-value that needs independent networks."""

import pytest
from made_up import at_step, course

import repscope as rs

RUN = [at_step(course([step / 10], seed=step)[0], step) for step in range(6)]


@pytest.mark.parametrize("given", [RUN, [rs.table(result) for result in RUN]])
def test_they_get_a_rho_and_no_p_value(given):
    table = rs.correlate(given, range(6), only=["selectivity"])
    assert table.rho["selectivity"] == pytest.approx(1) and table.pvalue.isna().all()


def test_a_side_holds_only_one_of_a_run():
    with pytest.raises(rs.RepscopeError, match="several checkpoints of net"):
        rs.compare(RUN[:3], RUN[3:])
    assert rs.compare(RUN[0], RUN[5], only=["selectivity"], permutations=999).pvalue < 0.01
