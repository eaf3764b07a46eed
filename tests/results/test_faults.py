"""A full disk, a closed folder, a second run and a damaged result lose nothing."""

import errno
import re
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from studies.work import Squares, noted, square

import repscope as rs
from repscope.cli.app import main
from repscope.results import stamp
from repscope.studies import folder as folder_module
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, Job, run_jobs

RESULT = stamp(xr.Dataset({"a": ("n", np.arange(10**5))}), "toy", {})
RENDER = ["render", "--stimuli", "colors", "--shades", "2", "--size", "4", "-o"]
MODEL = f"{Path(__file__).parents[1]}/studies/nets.py:vgg"
OPTIMAL = ["optimal", MODEL, "-l", "0", "--units", "0", "--effort", "quick", "-o"]


@contextmanager
def room_for(size):
    """The system refuses to make any file larger than this, as a full disk would."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):  # or Python would cache half
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(autouse=True)
def spare(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("spare")))
    return folder


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.mark.parametrize("size", [0, 5000, 800_000])
def test_a_full_disk_leaves_the_old_file(tmp_path, spare, size):
    rs.save(old := RESULT.isel(n=[1]), tmp_path / "r.nc")
    with pytest.raises(rs.RepscopeError, match=r"Cannot write .*r\.nc: [^.]*\.$"), room_for(size):
        Folder(tmp_path).write("r", RESULT)
    assert [file.name for file in (*tmp_path.iterdir(), *spare.iterdir())] == ["r.nc"]
    xr.testing.assert_identical(rs.open(tmp_path / "r.nc"), old)


def test_a_full_disk_stops_the_study_and_its_work_is_kept_elsewhere(tmp_path):
    out, log, write = tmp_path / "out", str(tmp_path / "log"), Path.write_bytes
    jobs = [Job(f"jobs/{n}", square, {"value": n, "log": log}, 1) for n in (1, 2, 3)]

    def filling(path, content):
        if path.is_relative_to(out) and len(noted(log)) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with (
        mock.patch.object(Path, "write_bytes", filling),
        pytest.raises(rs.RepscopeError, match="No space left") as error,
    ):
        run_jobs(jobs, Folder(out))
    assert noted(log) == ["1", "2"]
    shutil.copytree(re.search("kept in (.+?): ", str(error.value))[1], out, dirs_exist_ok=True)
    run_jobs(jobs, Folder(out))
    assert noted(log) == ["1", "2", "3"]


def test_a_disk_that_is_full_already_is_found_before_the_work(tmp_path):
    with pytest.raises(OSError, match="to the folder"), room_for(0), Folder(tmp_path).held():
        pytest.fail("The work began.")


@pytest.mark.parametrize("command", [RENDER, OPTIMAL], ids=["render", "optimal"])
def test_a_closed_or_busy_folder_is_named(tmp_path, capsys, command):
    (tmp_path / "file").touch()
    assert status_of(*command, tmp_path / "file/out") == 1
    assert "Cannot write to the folder" in capsys.readouterr().err
    with Folder(tmp_path / "out").held():
        assert status_of(*command, tmp_path / "out") == 1
    assert "Another run" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/[!.]*"))


@pytest.mark.parametrize("cause", ["damaged", "newer repscope"])
def test_a_result_that_cannot_be_read_stops_the_run_and_stays(tmp_path, capsys, cause):
    log, file = str(tmp_path / "log"), tmp_path / "a.nc"
    rs.save(RESULT.assign_attrs(format_version=2**20), file)
    content = file.read_bytes()[: -1 if cause == "damaged" else None]
    file.write_bytes(content)
    with pytest.raises(rs.RepscopeError, match=rf"a\.nc .*{cause}"):
        run_jobs([ChunkedJob("a", Squares, {"items": range(2), "log": log})], Folder(tmp_path))
    assert status_of("report", tmp_path) == 1
    assert cause in capsys.readouterr().err
    assert not noted(log)
    assert file.read_bytes() == content


def test_drawing_fewer_images_over_more_leaves_none_of_the_old(tmp_path):
    assert status_of(*RENDER, tmp_path) == 0
    assert status_of(*RENDER, tmp_path, "--levels", "color=red,blue", "--overwrite") == 0
    assert len(list(tmp_path.glob("images/*"))) == 2


@pytest.mark.parametrize("count", [300, 3000])
def test_saving_as_it_goes_is_linear(tmp_path, monkeypatch, count):
    """On a clock where an item takes 1 s to measure, and 10 ms each time that it is written."""
    now, written = 0.0, []

    def chunks():
        nonlocal now
        for first in range(0, count, 30):
            now += 30
            values = {"a": (("item", "y", "x"), np.ones((30, 1, 1)))}
            yield stamp(xr.Dataset(values, {"item": range(first, first + 30)}), "toy", {})

    def write(self, name, result):
        nonlocal now
        written.append(result.sizes["item"])
        now += written[-1] / 100

    monkeypatch.setattr(folder_module, "time", mock.Mock(monotonic=lambda: now))
    monkeypatch.setattr(Folder, "write", write)
    Folder(tmp_path).extend("a", {}, chunks(), "item", range(count))
    assert (written[0], written[-1]) == (30, count)
    assert sum(written) < 8 * count


def test_a_result_names_the_command_that_wrote_it(tmp_path, monkeypatch):
    folder = Folder(tmp_path)
    monkeypatch.setattr(sys, "argv", ["/home/me/bin/repscope", "tuning", "my net.py:build"])
    folder.write("a", RESULT)
    assert folder.stored("a", {}).command == "repscope tuning 'my net.py:build'"
    monkeypatch.setattr(sys, "argv", ["script.py", "--token", "secret"])
    folder.write("a", folder.read("a"))
    assert "command" not in folder.read("a").attrs
