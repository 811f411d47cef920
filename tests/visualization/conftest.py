from tests.scoring.conftest import make  # noqa: F401
