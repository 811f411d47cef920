"""Sizes past which input is refused at once. All are far above real use."""

MAX_PIXELS = 150_000_000
MAX_LABEL_FILE_BYTES = 500_000_000
"""For JSON, where one file may hold a whole set."""
MAX_TEXT_FILE_BYTES = 20_000_000
"""For XML and plain text."""
MAX_YAML_BYTES = 200_000
MAX_POLYGON_VERTICES = 100_000
MAX_OUTLINE_PX = 2_000_000
MAX_COORDINATE = 1_000_000
MAX_OBJECTS_PER_IMAGE = 20_000
