import gc
import os

import pytest

from repscope.cli.app import main
from repscope.process import YOUNG_OBJECTS, keep_freed_memory

if "PYTEST_XDIST_WORKER" in os.environ:  # whose processes already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# As the command does, for speed.
gc.set_threshold(YOUNG_OBJECTS)
keep_freed_memory()


@pytest.fixture
def command(capsys):
    """Run repscope in this process: its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, "".join(capsys.readouterr())

    return run
