"""A job's settings from a file of the user's."""

from pathlib import Path
from typing import Any

import yaml

from mmagri.data.parsing import read_json, read_yaml
from mmagri.errors import InputError


def read_settings_file(path: Path) -> dict[str, Any]:
    settings = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path, yaml.SafeLoader)
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise InputError(f"{path} holds no settings. Write one on each line, as `name: value`.")
    return settings
