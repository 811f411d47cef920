"""`mmagri test`, with MMDetection's order of arguments: CONFIG CHECKPOINT."""

from mmagri.cli.main import run_alone
from mmagri.cli.models import test_config

if __name__ == "__main__":
    run_alone(test_config)
