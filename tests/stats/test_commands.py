import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import repscope as rs
from repscope import report
from repscope.cli.app import main


@pytest.fixture
def run(made, tmp_path, monkeypatch, capsys):
    """Run a command beside out/, which holds two layers of four small and four large networks."""
    monkeypatch.chdir(tmp_path)
    for family, shift in [("small", 0), ("large", 3)]:
        for index in range(4):
            for depth, layer in enumerate(["early", "late"]):
                result = made(f"{family}{index}", layer, depth=depth, shift=shift + 5 * depth)
                rs.save(result, f"out/{family}/{index}-{layer}.nc")

    def run(command, status=0):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_compare_stores_its_test_and_never_replaces_another_silently(run):
    command = "compare out/small out/large -l late -o test"
    assert "Permuted: whole networks" in run(command)
    assert list(pd.read_csv("test/compare-small_against_large.csv").pvalue) == pytest.approx(
        [2 / 70] * 4
    )
    page = Path("test/report.html").read_text(encoding="utf-8")
    assert "small against large" in page and "<img" in page
    assert "--overwrite" in run(command.replace("late", "early"), status=1)
    assert (rs.open("test/compare-small_against_large.nc").mean_a > 3).all()


def test_the_sides_can_be_chosen_from_one_folder(run):
    assert "all 70 arrangements" in run("compare out --model small* --model large* -l early")
    assert "all 256 arrangements" in run("compare out -l early -l late --paired")


def test_a_results_table_gives_the_results_answer(run):
    for name in ("small", "large"):
        rs.table(rs.open(f"out/{name}/0-late.nc")).to_csv(f"{name}.csv", index=False)
    from_tables = run("compare small.csv large.csv").partition("\n\n")[2]
    assert (
        from_tables == run("compare out/small/0-late.nc out/large/0-late.nc").partition("\n\n")[2]
    )


def test_correlate_reads_performance_as_excel_saves_it(run):
    names = [f"{family}{index}" for family in ("large", "small") for index in (2, 0, 3, 1)]
    accuracy = [70.5, 71.25, 69.0, 75.5, 60.5, 66.0, 72.0, 61.5]
    lines = [f"{n};{str(a).replace('.', ',')}%;3;cnn" for n, a in zip(names, accuracy, strict=True)]
    Path("scores.csv").write_text("\r\n".join(["Model;top-1;size;kind", *lines]), "utf-8-sig")
    command = "correlate out -l late --against scores.csv --permutations 999"
    assert "(top-1, size): choose one" in run(command, status=1)
    run(f"{command} --column top-1 -o test")
    (stored,) = Path("test").glob("*.nc")
    means = [rs.open(f"out/{name[:-1]}/{name[-1]}-late.nc").capacity.mean() for name in names]
    expected = scipy.stats.spearmanr(means, accuracy).statistic
    assert float(rs.open(stored).rho.sel(measure="capacity")) == pytest.approx(expected)


def test_correlate_against_depth_or_a_column(run):
    assert "depth, among each network's layers" in run("correlate out --against depth")
    Path("all.csv").write_text("net,x,score\n01,1,1\n1,2,3\nNA,3,4\nd,4,8\ne,5,9\n")
    assert re.search(r"x +5 +1\.00 +- +0\.017", run("correlate all.csv --key net --against score"))


def test_mistakes_get_one_sentence(run):
    Path("typo.csv").write_text("model,x,y\na,1,1\nb,2o,2\nc,3,3\n")
    Path("empty").mkdir()
    for command, message in [
        ("compare out", "sides are the same"),
        ("compare out/small out/large", "several layers"),
        ("compare out -l early -l lat", "no layer 'lat'"),
        ("compare out -l a -l b -l c", "once for each"),
        ("compare out empty", "no stored results in empty"),
        ("compare out missing.nc", "no file or folder missing.nc"),
        ("correlate typo.csv --against y", "line 3 of typo.csv"),
        ("correlate out --against missing.csv", "cannot be read"),
    ]:
        assert message in run(command, status=1)


def test_names_stay_text(run):
    name = "<i>$\\x$</i>"
    Path("odd.csv").write_text(f"model,{name},=y\na,1,1\nb,2,3\nc,3,2\nd,5,5\n")
    run(f"correlate odd.csv --against {name} -o test")
    page = Path("test/report.html").read_text(encoding="utf-8")
    assert "<i>" not in page and "&lt;i&gt;" in page
    assert "'=y" in next(Path("test").glob("*.csv")).read_text()


def test_figures_show_the_data_and_the_tests(made):
    a, b = np.arange(6.0), np.arange(6.0) + 20
    (axes,) = report.distributions(rs.compare(a, b)).axes
    assert [line.get_ydata()[0] for line in axes.lines] == [2.5, 22.5]
    assert axes.texts[0].get_text().endswith("Holm p = 0.0022**")

    figure = report.correlations(rs.correlation(pd.DataFrame({"x": a, "flat": 1.0}), b))
    assert [axes.get_title() for axes in figure.axes] == ["x", "flat", "combined"]
    np.testing.assert_allclose(figure.axes[2].collections[0].get_offsets(), np.c_[b, b])
    figure.savefig(io.BytesIO())
    with pytest.raises(rs.RepscopeError, match=r"rs\.correlation"):
        report.correlations(made())
