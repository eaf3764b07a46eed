import numpy as np
import pytest
from studies.nets import classifier
from studies.work import Squares, noted, square

import repscope as rs
from repscope.results.files import result_name
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, Job, run_jobs


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


def squares(log, values, algorithm=1, **others):
    return [
        Job(f"jobs/{value}", square, {"value": value, "log": log, **others}, algorithm)
        for value in values
    ]


def test_only_what_is_missing_runs(tmp_path, log):
    run_jobs(squares(log, [1, 2]), Folder(tmp_path))
    outcome = run_jobs(squares(log, [1, 2, 3]), folder := Folder(tmp_path))
    assert noted(log) == ["1", "2", "3"]
    assert [folder.read(name).square for name in outcome.finished] == [1, 4, 9]


def test_long_names_fit_a_file_system_and_stay_apart(tmp_path, log):
    names = [result_name("toy", 80 * "網", 80 * "é", last) for last in "ab"]
    jobs = [Job(name, square, {"value": 2, "log": log}, 1) for name in names]
    assert run_jobs(jobs, Folder(tmp_path)).finished == names


def grey(level):
    return rs.Design({"a": [0, 1]}, lambda a: np.full((4, 4, 3), a * level))


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (lambda: {"model": classifier(0)}, lambda: {"model": classifier(1)}, "fingerprint"),
        (lambda: {"design": grey(0.5)}, lambda: {"design": grey(0.6)}, "design"),
        (lambda: {"images": np.zeros((2, 3))}, lambda: {"images": np.zeros((3, 2))}, "images"),
        (lambda: {"seed": 0}, lambda: {"seed": 1}, "seed"),
        (lambda: {"seed": 1}, lambda: {}, "seed"),
        (lambda: {}, lambda: {"algorithm": 2}, "algorithm"),
    ],
)
def test_another_run_is_refused_before_any_work(tmp_path, log, before, after, cause):
    run_jobs(squares(log, [2], **before()), Folder(tmp_path))
    run_jobs(squares(log, [2], **before()), Folder(tmp_path))
    stored = (tmp_path / "jobs/2.nc").read_bytes()
    with pytest.raises(rs.RepscopeError, match=f"differs in .*{cause}"):
        run_jobs(squares(log, [1, 2], **after()), Folder(tmp_path))
    assert noted(log) == ["2"]
    assert (tmp_path / "jobs/2.nc").read_bytes() == stored


def test_files_count_by_content_and_not_by_place(tmp_path, log):
    data, out = tmp_path / "data", Folder(tmp_path / "out")
    data.mkdir()
    (data / "a.txt").write_text("one")
    run_jobs(squares(log, [2], files=data), out)
    moved = data.rename(tmp_path / "moved")
    run_jobs(squares(log, [2], files=moved), out)
    assert noted(log) == ["2"]
    (moved / "a.txt").write_text("two")
    with pytest.raises(rs.RepscopeError, match="differs in files"):
        run_jobs(squares(log, [2], files=moved), out)


def test_an_interrupted_overwrite_continues_without_old_results(tmp_path, log):
    run_jobs(squares(log, [1, 2], seed=0), Folder(tmp_path))

    def interrupt(**arguments):
        raise KeyboardInterrupt

    first, second = squares(log, [1, 2], seed=1)
    with pytest.raises(KeyboardInterrupt):
        run_jobs([first, Job(second.name, interrupt, {}, 1)], Folder(tmp_path, overwrite=True))
    run_jobs([first, second], Folder(tmp_path))
    assert noted(log) == ["1", "2", "1", "2"]


def test_a_failure_loses_no_other_job_and_is_tried_again(tmp_path, log):
    outcome = run_jobs(squares(log, [1, -2, 3]), Folder(tmp_path))
    assert outcome.finished == ["jobs/1", "jobs/3"]
    assert "in square" in (tmp_path / "jobs/-2.error.txt").read_text()
    with pytest.raises(rs.RepscopeError, match=r"(?s)1 of 3 jobs failed.*-2 is negative"):
        outcome.check()
    run_jobs(squares(log, [1, -2, 3]), Folder(tmp_path))
    assert noted(log) == ["1", "-2", "3", "-2"]


def test_chunks_before_a_failure_are_kept(tmp_path, log):
    def job(**options):
        return [ChunkedJob("a", Squares, {"items": range(5), "log": log, **options})]

    with pytest.raises(rs.RepscopeError, match="item 3"):
        run_jobs(job(fail=3), folder := Folder(tmp_path))
    with pytest.raises(rs.RepscopeError, match="differs in power"):
        run_jobs(job(power=3), folder)
    run_jobs(job(), folder)
    assert noted(log) == list("012334")
    assert folder.read("a").value.values.ravel().tolist() == [0, 1, 4, 9, 16]
    assert not (tmp_path / "a.error.txt").exists()


def test_two_jobs_cannot_share_a_file(tmp_path, log):
    jobs = [Job(name, square, {"value": 1, "log": log}, 1) for name in ("net", "Net")]
    with pytest.raises(rs.RepscopeError, match="Two jobs"):
        run_jobs(jobs, Folder(tmp_path))


def test_many_jobs_share_one_bar(tmp_path, log):
    bars, seen = [], []

    def bar(description):
        bars.append(description)
        return lambda done, total: seen.append(done / total)

    run_jobs(squares(log, range(12)), Folder(tmp_path), bar=bar)
    assert bars == ["12 jobs"]
    assert seen == pytest.approx(np.arange(1, 13) / 12)


def test_a_folder_takes_one_run_and_sheds_a_killed_runs_drafts(tmp_path):
    draft, users = tmp_path / f".{'0a' * 16}.nc", tmp_path / ".mine.nc"
    draft.touch()
    users.touch()
    with Folder(tmp_path).held():
        assert users.exists()
        assert not draft.exists()
        with pytest.raises(rs.RepscopeError, match="Another run"), Folder(tmp_path).held():
            pass
