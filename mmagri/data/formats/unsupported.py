"""Label formats that are not read. Each is named to the user, with the export of its tool that is read."""

import re
from contextlib import suppress

from mmagri.data.folder import Folder

_HEAD_BYTES = 200_000
_AS_COCO = "Export the labels as COCO."
# The format, its suffix, a pattern in the start of its files, and the fix.
_FORMATS = (
    ("CVAT XML", ".xml", rb"<annotations>\s*<version>", "In CVAT, export the task as `COCO 1.0`."),
    ("Supervisely JSON", ".json", rb'"classTitle"', "In Supervisely, use `Export to COCO`."),
    (
        "VIA (VGG Image Annotator) JSON",
        ".json",
        rb'"shape_attributes"|"_via_settings"',
        "In VIA, use `Export Annotations (COCO format)`.",
    ),
    (
        "VIA (VGG Image Annotator) CSV",
        ".csv",
        rb"region_shape_attributes",
        "In VIA, use `Export Annotations (COCO format)`.",
    ),
    ("Label Studio JSON", ".json", rb'"from_name"|"original_width"', "In Label Studio, export as `COCO`."),
    ("V7 Darwin JSON", ".json", rb"darwin[-.]", "In Darwin, export as `COCO`."),
    ("Datumaro JSON", ".json", rb'(?s)"categories"\s*:\s*\{.*"items"', "Export as `COCO 1.0`, as CVAT can."),
    ("Create ML JSON", ".json", rb'"coordinates"\s*:\s*\{\s*"[xy]"', _AS_COCO),
    ("Labelbox NDJSON", ".ndjson", rb'"data_row"', "Convert the export to COCO."),
    ("a CSV table of boxes", ".csv", rb"(?i)\bx_?min\b.*\by_?max\b", _AS_COCO),
    ("TFRecord", ".tfrecord", rb"", _AS_COCO),
)


def report(folder: Folder, is_error: bool) -> None:
    """Record the first file of each such format, as an error or else as a warning."""
    record = folder.problems.error if is_error else folder.problems.warn
    for name, suffix, pattern, fix in _FORMATS:
        for path in folder.json_files("other") if suffix == ".json" else folder.with_suffix(suffix):
            with suppress(OSError), path.open("rb") as file:
                if re.search(pattern, file.read(_HEAD_BYTES)):
                    record("unsupported-format", path, f"this is {name}, which is not read. {fix}")
                    break
