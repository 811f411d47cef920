"""`mmagri ros`."""

import os
from pathlib import Path

import typer

from mmagri.cli.options import (
    BackendName,
    JobName,
    Model,
    Roles,
    SettingsFiles,
    StemModel,
    Threads,
    TrustedConfig,
    choose_model,
)
from mmagri.errors import InputError

PASS_ROS_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}


def ros(
    context: typer.Context,
    model: Model,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    backend: BackendName = None,
    threads: Threads = None,
    job: JobName = None,
    role: Roles = None,
) -> None:
    """Run a ROS 2 node that publishes the targets as poses. Set it up with `--ros-args -p NAME:=VALUE`."""
    if context.args[:1] not in ([], ["--ros-args"]):
        raise InputError(f"{context.args[0]} is no option. Give parameters as --ros-args -p NAME:=VALUE.")
    _check_stays_local()
    try:
        from mmagri.ros.node import run_node
    except ImportError as error:
        raise InputError(
            f"The node needs ROS 2 ({error}). Source its setup.bash, and use the Python it was built for."
        ) from error

    run_node(choose_model(model, stem, settings, config, backend, threads, job, role).open(), context.args)


def _check_stays_local() -> None:
    """Humble adds its loopback transport to those of a Fast DDS profile, which still reach the network."""
    if os.environ.get("ROS_LOCALHOST_ONLY") != "1":
        return
    for variable in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):
        path = Path(os.environ.get(variable, ""))
        profile = path.read_text(errors="replace") if path.is_file() else ""
        if "<type>UDP" in profile and "<interfaceWhiteList>" not in profile:
            raise InputError(
                f"{path} opens the network, in spite of ROS_LOCALHOST_ONLY=1. Set {variable} to "
                "tools/fastdds_localhost.xml, for the camera's driver too."
            )
