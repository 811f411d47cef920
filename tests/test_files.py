import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.files import OutputFolder, atomic_folder, sole_writer, write_bytes

# Each child is stopped at one line of the writing, by a trace function, so that no run depends on timing.
STOPPED_WRITERS = """
import os, signal, sys
from pathlib import Path
import filelock
from mmagri import files
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits "ignore"

def write(root):
    with files.atomic_folder(root / "new/set") as folder:
        for name in "abc":
            files.write_bytes(folder / name, b"whole")
    files.write_bytes(root / "old", b"whole")

root, number = Path(sys.argv[1]), int(sys.argv[2])
for line in sys.argv[3:]:
    if not os.fork():
        left = [int(line)]
        def trace(frame, event, arg):
            if frame.f_code.co_filename not in (files.__file__, "<string>"):
                return None
            left[0] -= event == "line"
            if left[0] == 0:
                left[0] = -1
                os.kill(os.getpid(), number)
            return trace
        try:
            sys.settrace(trace)
            write(root / line)
        finally:
            os._exit(0)
    os.wait()
"""


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_writer_stopped_at_any_line_leaves_the_old_or_the_new_and_never_a_part(tmp_path, number):
    lines = [str(line) for line in np.random.default_rng(number).permutation(range(1, 170))[:40]]
    for line in lines:
        write_bytes(tmp_path / line / "old", b"old")
    subprocess.run([sys.executable, "-c", STOPPED_WRITERS, tmp_path, str(int(number)), *lines], check=True)
    whole, outcomes = ["new/set", "new/set/a", "new/set/b", "new/set/c", "old"], set()
    for root in (tmp_path / line for line in lines):
        is_done = (root / "new/set").exists()
        outcomes.add(is_done)
        if number == signal.SIGKILL:  # nothing runs after it, so the next run clears up
            with suppress(InputError), sole_writer(root), atomic_folder(root / "new/set"):
                raise InputError("it is stopped too")
        # A signal during the clearing up itself can leave the empty lock file, and so its folder.
        left = [name for name in names(root) if name != "new" and not name.endswith(".lock")]
        assert left == (whole if is_done else ["old"])
        assert (root / "old").read_bytes() in (b"old", b"whole")
        assert all(path.read_bytes() == b"whole" for path in root.glob("new/set/*"))
    assert outcomes == {False, True}


def test_a_folder_that_fails_leaves_none_of_its_parents(tmp_path):
    with pytest.raises(InputError), atomic_folder(tmp_path / "y/x"):
        raise InputError("the checkpoint is missing")
    assert names(tmp_path) == []


@pytest.mark.parametrize("guard", [atomic_folder, sole_writer])
def test_a_second_writer_is_refused(tmp_path, guard):
    with guard(tmp_path / "x"), pytest.raises(InputError, match="Another run"), guard(tmp_path / "x"):
        pass


def run(folder, subject="a.jpg", written=("metrics.json", "plots/1.png")):
    with OutputFolder(folder, "test", ["metrics.json", "plots/*.png"], subject) as guard:
        for name in written:
            guard.begin()
            write_bytes(folder / name, subject.encode())


def test_a_repeat_replaces_its_own_files_and_no_others(tmp_path):
    write_bytes(tmp_path / "plots/notes.txt", b"mine")
    run(tmp_path)
    run(tmp_path, written=[])
    assert (tmp_path / "plots/1.png").exists()
    run(tmp_path, written=["metrics.json"])
    assert names(tmp_path) == [".mmagri-test", "metrics.json", "plots", "plots/notes.txt"]


@pytest.mark.parametrize("earlier", ["the user's", "another input's", "edited"])
def test_files_that_are_not_this_run_s_own_are_kept(tmp_path, earlier):
    if earlier == "the user's":
        write_bytes(tmp_path / "metrics.json", b"mine")
    else:
        run(tmp_path, "a.jpg" if earlier == "edited" else "b.jpg")
    if earlier == "edited":
        os.utime(tmp_path / "metrics.json", (0, (tmp_path / "metrics.json").stat().st_mtime + 5))
    before = names(tmp_path), (tmp_path / "metrics.json").read_bytes()
    with pytest.raises(InputError, match=r"metrics\.json .* so it is kept"):
        run(tmp_path)
    assert (names(tmp_path), (tmp_path / "metrics.json").read_bytes()) == before
