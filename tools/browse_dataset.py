"""MMDetection's script of this name, for any config that mmagri trains."""

from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.main import run_alone
from mmagri.cli.models import Data, JobOrConfig
from mmagri.cli.options import CfgOptions, Roles, only_folder, parse_options


def browse_dataset(
    config: JobOrConfig,
    output_dir: Annotated[Path, typer.Option("--output-dir", "--out", help="A new folder for the pictures.")],
    data: Data = None,
    count: Annotated[int, typer.Option(min=1, help="How many pictures to write.")] = 20,
    role: Roles = None,
    cfg_options: CfgOptions = None,
) -> None:
    """Write augmented training samples, with their labels drawn on."""
    from mmagri.apis.configs import training_pictures
    from mmagri.data.convert import refuse_inside
    from mmagri.data.images import write_image
    from mmagri.files import atomic_folder

    if root := only_folder(data):
        refuse_inside(output_dir, root)
    pictures = training_pictures(config, root, role or (), parse_options(cfg_options), count)
    with atomic_folder(output_dir) as folder:
        for number, picture in enumerate(pictures):
            write_image(folder / f"{number:04}.jpg", picture)
    print(f"Pictures: {output_dir}")


if __name__ == "__main__":
    run_alone(browse_dataset)
