"""`mmagri register`: `calibrate` and `align` for a depth camera, and `hand-eye` for an arm."""

import re
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmagri.data.problems import printable
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.data.registration.boards import Board
    from mmagri.data.registration.fitting import Fit

app = typer.Typer(no_args_is_help=True, help="Calibrate a camera against a depth camera or an arm.")

BoardCorners = Annotated[
    str, typer.Option("--board", metavar="COLUMNSxROWS", help="The board's inner corners, such as 5x7.")
]
SquareMm = Annotated[float, typer.Option(min=1, max=1000, help="The side of one square.")]


class Method(str, Enum):
    depth = "depth"
    homography = "homography"
    table = "table"


class Mount(str, Enum):
    arm = "arm"
    fixed = "fixed"


@app.command()
def calibrate(
    pairs: Annotated[
        Path, typer.Argument(help="Chessboard frames in color/, depth/ and ir/, matched by name.")
    ],
    board: BoardCorners,
    square_mm: SquareMm,
    out: Annotated[Path, typer.Option(help="The JSON file to write. Its overlay is written beside it.")],
    depth_scale: Annotated[
        float | None,
        typer.Option(
            min=1e-6, max=1, help="Metres per unit of depth.", show_default="mm, or metres for floats"
        ),
    ] = None,
) -> None:
    """Calibrate both cameras from chessboard pairs, and measure the error on pairs left out of the fit."""
    from mmagri.data.images import write_image
    from mmagri.data.registration.boards import read_frames
    from mmagri.data.registration.fitting import calibrate_folder
    from mmagri.data.views import draw_overlay
    from mmagri.files import write_json

    chessboard = _parse_board(board, square_mm)
    _check_out(out, pairs, own_key="held_out")
    fit = calibrate_folder(pairs, chessboard, depth_scale)
    # Parallax is largest on the nearest board.
    bgr, depth, ir = read_frames(pairs / fit.pairs[0].name)
    overlay = out.with_name(f"{out.stem}-overlay.png")
    write_image(overlay, draw_overlay(bgr, *fit.calibration.by_depth().align(depth, ir)))
    write_json(out, fit.to_json())
    _print_fit(fit)
    print(printable(f"Wrote {out}. Look at {overlay}"))


def _parse_board(corners: str, square_mm: float) -> "Board":
    from mmagri.data.registration.boards import Board

    counts = re.fullmatch(r"(\d{1,2}) ?[x,] ?(\d{1,2})", corners.lower())
    if not counts or min(map(int, counts.groups())) < 3:
        raise InputError(f"--board {corners}: write the inner corners along each side, from 3 to 99, as 5x7.")
    return Board(int(counts[1]), int(counts[2]), square_mm / 1000)


def _check_out(out: Path, photos: Path, own_key: str) -> None:
    """A command replaces only its own earlier file, which it knows by `own_key`."""
    from mmagri.data.convert import refuse_inside
    from mmagri.data.parsing import read_json

    if out.suffix.lower() != ".json":
        raise InputError(f"--out {out}: a calibration is a JSON file. End its name with .json.")
    if out.exists() and not (isinstance(old := read_json(out), dict) and own_key in old):
        raise InputError(f"{out} exists, and this command did not write it. Name another file.")
    refuse_inside(out, photos)


def _print_fit(fit: "Fit") -> None:
    for name, reason in fit.left_out.items():
        print(printable(f"Left out {name}: {reason}"))
    print("Error in colour pixels, each pair under a fit made without it: mean (worst corner)")
    print(f"{'distance':<14}{'pairs':>5}{'depth-aware':>16}{'homography':>16}")
    for row in fit.by_distance():
        errors = ("{mean_px:.2f} ({max_px:.1f})".format(**row[method]).rjust(16) for method in fit.errors_px)
        print("{:.2f}-{:.2f} m".format(*row["distance_m"]).ljust(14) + f"{row['pairs']:>5}" + "".join(errors))
    for line in fit.advice:
        print(line)


@app.command()
def align(
    data: Annotated[Path, typer.Argument(help="Photos, with unaligned depth/ and perhaps ir/ and labels.")],
    out: Annotated[Path, typer.Option(help="A new folder, for the aligned copy.")],
    calibration: Annotated[Path | None, typer.Option(help="From `mmagri register calibrate`.")] = None,
    method: Annotated[
        Method | None,
        typer.Option(help="`table` reads each frame's mapping/NAME.npy.", show_default="depth"),
    ] = None,
    table: Annotated[Path | None, typer.Option(help="One SDK mapping table (.npy) for all frames.")] = None,
    overlay: Annotated[
        Path | None, typer.Option(help="Draw the first aligned frame to this picture.")
    ] = None,
) -> None:
    """Copy a data set, with its depth and infrared aligned to its photos."""
    from mmagri.data.convert import refuse_inside
    from mmagri.data.depth import find_channel, read_channel
    from mmagri.data.images import is_image, read_image, write_image
    from mmagri.data.registration import load_registration
    from mmagri.data.registration.aligning import Tables, align_folder
    from mmagri.data.views import draw_overlay

    method = method or (Method.table if table else Method.depth)
    if (method == Method.table) == bool(calibration) or (table and calibration):
        raise InputError("Give one of --calibration FILE, --method table and --table FILE.")
    if overlay:
        refuse_inside(overlay, data, "--overlay")
        if not is_image(overlay):
            raise InputError(f"--overlay {overlay}: unknown image format. End the name with .jpg or .png.")
    aligned = align_folder(
        data, out, load_registration(calibration, method.value) if calibration else Tables(table)
    )
    if missing := aligned.without_depth:
        print(printable(f"{len(missing)} photo(s), such as {missing[0]}, have no depth and are only copied."))
    print(printable(f"Aligned {len(aligned.photos)} frame(s) into {out}"))
    if overlay:
        photo = out / aligned.photos[0]
        depth, ir = (find_channel(photo, channel) for channel in ("depth", "ir"))
        assert depth is not None
        write_image(
            overlay, draw_overlay(read_image(photo), read_channel(depth), read_channel(ir) if ir else None)
        )


@app.command()
def hand_eye(
    photos: Annotated[Path, typer.Argument(help="A folder of chessboard photos, one for each arm pose.")],
    poses: Annotated[Path, typer.Option(help="CSV of each photo's flange pose: photo,x,y,z,qx,qy,qz,qw.")],
    camera: Annotated[Path, typer.Option(help="The camera's intrinsics, as JSON or YAML.")],
    mount: Annotated[Mount, typer.Option(help="Whether the camera is on the arm, or fixed beside it.")],
    board: BoardCorners,
    square_mm: SquareMm,
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    mount_frame: Annotated[
        str,
        typer.Option(
            metavar="FRAME",
            help="For ROS: the tf frame of the poses' flange (--mount arm) or base (--mount fixed).",
        ),
    ] = "",
) -> None:
    """Find where the camera sits on the robot, and measure the error on photos left out of the fit."""
    from mmagri.data.cameras import read_camera
    from mmagri.data.poses import PoseFile
    from mmagri.data.registration.hand_eye_fitting import calibrate_hand_eye
    from mmagri.files import write_json

    chessboard = _parse_board(board, square_mm)
    _check_out(out, photos, own_key="residual_mm")
    fit = calibrate_hand_eye(photos, PoseFile(poses), chessboard, read_camera(camera), mount == Mount.arm)
    fit = replace(fit, hand_eye=replace(fit.hand_eye, mount_frame=mount_frame))
    write_json(out, fit.to_json())
    for name, reason in fit.left_out.items():
        print(printable(f"Left out {name}: {reason}"))
    x, y, z = 1000 * fit.hand_eye.camera_to_mount[:3, 3]
    frame = "flange" if fit.hand_eye.on_arm else "base"
    print(
        f"The camera is at ({x:.1f}, {y:.1f}, {z:.1f}) mm in the frame of the {frame}, "
        f"with a standard error of {fit.position_error_mm:.1f} mm."
    )
    print(
        f"Residual on {len(fit.residuals_mm)} photos, each under a fit made without it: "
        f"mean {fit.residuals_mm.mean():.2f} mm, worst {fit.residuals_mm.max():.2f} mm."
    )
    print(printable(f"Wrote {out}"))
