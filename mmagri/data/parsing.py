"""Label files as plain data, within the size limits. Nothing in a file is run, expanded or fetched."""

import base64
import csv
import io
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from mmagri.data import limits
from mmagri.errors import InputError

_CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


def _read(path: Path, max_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: not a file, or a link that leads nowhere. Restore or remove it.")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: the file is larger than the limit of {max_bytes:,} bytes. Split it.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check its permissions.") from error
    if b"<<<<<<< " in content and _CONFLICT.search(content):
        raise InputError(f"{path}: the file holds merge-conflict markers. Resolve the conflict.")
    return content


def _read_text(path: Path, save_as: str = "UTF-8") -> str:
    content = _read(path, limits.MAX_TEXT_FILE_BYTES)
    with suppress(UnicodeError):
        if b"\0" not in content:  # UTF-16 without its mark would pass for UTF-8
            return content.decode("utf-8-sig")
    raise InputError(f"{path}: the text is not UTF-8. Save it as {save_as}.")


def _broken(path: Path, language: str, error: Exception) -> InputError:
    if isinstance(error, UnicodeError):
        return InputError(f"{path}: the text is not UTF-8. Save it as UTF-8.")
    cause = " ".join(str(error).split())
    return InputError(f"{path}: broken {language} ({cause}). Repair the file, or export it again.")


def read_json(path: Path, object_pairs_hook: Callable[..., Any] | None = None) -> Any:
    content = _read(path, limits.MAX_LABEL_FILE_BYTES)
    try:
        return json.loads(content, object_pairs_hook=object_pairs_hook)
    except (ValueError, RecursionError) as error:
        raise _broken(path, "JSON", error) from error


def read_xml(path: Path) -> Element:
    content = _read(path, limits.MAX_TEXT_FILE_BYTES)
    try:
        return ElementTree.fromstring(content)
    except DefusedXmlException as error:
        raise InputError(f"{path}: XML entities are not expanded. Remove the DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise _broken(path, "XML", error) from error


def read_yaml(path: Path, loader: type[yaml.BaseLoader | yaml.SafeLoader] = yaml.BaseLoader) -> Any:
    """By default lists, dicts and strings only: tags do nothing, and a class named `no` keeps its name."""
    content = _read(path, limits.MAX_YAML_BYTES)
    try:
        return yaml.load(content, loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _broken(path, "YAML", error) from error


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> list[tuple[int, list[str]]]:
    """A spreadsheet's CSV from its header on: each row that is not empty, with its line's number.

    The separator is the one with which a row passes `is_header`. Empty if there is none.
    """
    text = _read_text(path, "CSV UTF-8")
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise _broken(path, "CSV", error) from error
        for start, (_, cells) in enumerate(rows):
            if is_header(cells):
                return [(line, cells) for line, cells in rows[start:] if any(cells)]
    return []


def read_lines(path: Path, comment: str = "#") -> list[tuple[int, str]]:
    """The stripped lines, numbered from 1, that are not blank and do not start with the pattern `comment`."""
    is_comment = re.compile(comment).match
    lines = enumerate(map(str.strip, _read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not is_comment(line)]


def read_names(path: Path) -> list[str]:
    """A list of names. `#1 grade` and `# 1` are names, and `# the classes` is a comment."""
    return [line for _, line in read_lines(path, comment=r"#+(\s+[^\d\s]|$)")]


def embedded_image(labelme_file: Path) -> bytes:
    """The image file that a labelme file holds in `imageData`."""
    return base64.b64decode(read_json(labelme_file)["imageData"])


def number(value: Any) -> float:
    """A finite number, however it is spelt: `12`, `12.0`, `1.2e1` or `"12"`."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise InputError(f"{value!r:.40} is not a number. Write numbers like 12 or 0.5.")
    return result


def is_number(value: Any) -> bool:
    """Whether it is a finite number already. Text is none, and nor is `true`."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def class_name(value: Any) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise InputError("the class has no name. Give it one.")
    return str(value)
