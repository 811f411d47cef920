"""MMDetection's script of this name, for any config that mmagri trains."""

from mmagri.cli.main import run_alone
from mmagri.cli.models import Data, JobOrConfig
from mmagri.cli.options import CfgOptions, Roles, only_folder, parse_options


def print_config(
    config: JobOrConfig, data: Data = None, role: Roles = None, cfg_options: CfgOptions = None
) -> None:
    """Print a config with all that it inherits. With --data, also fit it to the data, as a training does."""
    from mmagri.apis.configs import resolve_with_data
    from mmagri.engine.config import read_config

    options, folder = parse_options(cfg_options), only_folder(data)
    if folder is None:
        print(read_config(config, options).pretty_text)
    else:
        resolved, _, _ = resolve_with_data(config, folder, role or (), options)
        print(resolved.pretty_text)


if __name__ == "__main__":
    run_alone(print_config)
