"""`mmagri::`, `mmdet::` and `mmseg::` in a config's `_base_`.

MMEngine accepts only OpenMMLab's prefixes. It also finds a package through `pkg_resources`, which is
deprecated and misses editable installs, and then parses the package's whole model index, for every base file.
All three packages keep their configs in `.mim/configs`, so we look there.
"""

import importlib
import pkgutil
from importlib.util import find_spec
from pathlib import Path

from mmengine.config import Config

from mmagri.errors import InputError

# MMEngine stamps inherited dicts with the scope. mmagri needs none: its modules are in the root registries.
_SCOPES = {"mmagri": None, "mmdet": "mmdet", "mmseg": "mmseg"}
_upstream_lookup = Config._get_cfg_path


def config_folder(package: str = "mmagri") -> Path:
    """The configs that `package` ships."""
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / ".mim" / "configs"


def _find_base(base: str, inheriting_file: str) -> tuple[str, str | None]:
    package, separator, name = base.partition("::")
    if not separator or package not in _SCOPES:
        return _upstream_lookup(base, inheriting_file)
    folder = config_folder(package)
    if not (folder / name).is_file():
        raise InputError(f"{inheriting_file} inherits from {base}, which does not exist. Look in {folder}.")
    return str(folder / name), _SCOPES[package]


def accept_package_prefixes() -> None:
    Config._get_cfg_path = staticmethod(_find_base)


def register_all(package: str) -> None:
    """Import every module below `package`, so that configs can name its classes with no list to edit."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
