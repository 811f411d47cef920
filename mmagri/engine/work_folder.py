"""Where a run is written and what it starts from, settled so that no earlier run is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
from mmengine.config import Config
from mmengine.dist import is_main_process

from mmagri.console import say
from mmagri.data.convert import refuse_inside
from mmagri.engine.checkpoint import BEST_FILE, LAST_FILE
from mmagri.errors import InputError
from mmagri.files import remove_partial_files


@dataclass(frozen=True)
class WorkFolder:
    path: Path
    resumes: bool
    load_from: str | None
    """The checkpoint to resume, or else the one to fine-tune."""


def claim_work_folder(config: Config, path: Path | None, resume: bool | Path, data: Path) -> WorkFolder:
    """`resume` is True for the folder's own `last.pth`."""
    path = path or Path(config.get("work_dir") or Path("work_dirs", Path(config.filename).stem))
    refuse_inside(path, data, option="--work-dir")
    last, wanted = path / LAST_FILE, bool(resume or config.get("resume"))
    source = resume if isinstance(resume, Path) else last
    if last.exists() and wanted and source.resolve() == last.resolve():
        return WorkFolder(path, True, str(last))
    if last.exists() or (path / BEST_FILE).exists():
        fix = "Use --resume alone, or another --work-dir" if last.exists() else "Name another --work-dir"
        raise InputError(f"{path} already holds a run. {fix}.")
    if isinstance(resume, Path):
        return WorkFolder(path, True, str(resume))
    if wanted:
        say(f"{path} has no {LAST_FILE}, so training starts from the beginning.")
    return WorkFolder(path, False, config.get("load_from"))


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """A run under way may have saved nothing yet, so a lock keeps a second one out. A kill frees it."""
    lock = filelock.FileLock(path / ".lock", timeout=0)
    if is_main_process():
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another training is running in {path}. Name another --work-dir.") from error
        remove_partial_files(path)
    try:
        yield
    finally:
        lock.release()
