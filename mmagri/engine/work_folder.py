"""Where a run is written and what it starts from, settled so that no earlier run is lost."""

from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config

from mmagri.console import say
from mmagri.data.convert import refuse_inside
from mmagri.engine.checkpoint import BEST_FILE, LAST_FILE
from mmagri.errors import InputError


@dataclass(frozen=True)
class WorkFolder:
    path: Path
    resumes: bool
    load_from: str | None
    """The checkpoint to resume, or else the one to fine-tune."""


def claim_work_folder(
    config: Config, path: Path | None, resume: bool | Path, data: Path | None
) -> WorkFolder:
    """`resume` is True for the folder's own `last.pth`."""
    path = path or Path(config.get("work_dir") or Path("work_dirs", Path(config.filename).stem))
    if data is not None:
        refuse_inside(path, data, option="--work-dir")
    last, wanted = path / LAST_FILE, bool(resume or config.get("resume"))
    if "://" in str(config.get("load_from")):
        raise InputError(f"load_from = {config.load_from} is an address. Download it, and name the file.")
    if config.get("resume") and config.get("load_from") and not (resume or last.exists()):
        resume = Path(config.load_from)  # MMEngine's way to name the checkpoint to resume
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
