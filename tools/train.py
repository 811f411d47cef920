"""`mmagri train`, where MMDetection's users look for it."""

from mmagri.cli.main import run_alone
from mmagri.cli.models import train

if __name__ == "__main__":
    run_alone(train)
