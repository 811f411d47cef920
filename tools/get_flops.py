"""MMDetection's script of this name, for any config that mmagri trains. It needs no data and no weights."""

from typing import Annotated

import typer

from mmagri.cli.main import run_alone
from mmagri.cli.models import JobOrConfig
from mmagri.cli.options import CfgOptions, parse_options
from mmagri.errors import InputError


def get_flops(
    config: JobOrConfig,
    size: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="WIDTH HEIGHT", help="The network's input. By default the config's largest."),
    ] = None,
    classes: Annotated[int, typer.Option(min=1, help="How many classes the heads have.")] = 2,
    cfg_options: CfgOptions = None,
) -> None:
    """Count a model's parameters, and its FLOPs on one image."""
    if size and min(size) < 1:
        raise InputError("--size takes a width and a height in pixels, such as --size 640 480.")

    from mmagri.apis.configs import model_cost

    shape, parameters, multiply_adds = model_cost(config, parse_options(cfg_options), classes, size)
    print(f"Input: {shape}")
    print(f"Parameters: {parameters:,}")
    print(f"FLOPs: {multiply_adds:,} (a multiply-add counts as one, as in MMDetection)")


if __name__ == "__main__":
    run_alone(get_flops)
