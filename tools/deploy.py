"""`mmagri export`, with MMDeploy's order of arguments: DEPLOY_CFG MODEL_CFG CHECKPOINT [IMG]."""

from mmagri.cli.export import deploy
from mmagri.cli.main import run_alone

if __name__ == "__main__":
    run_alone(deploy)
