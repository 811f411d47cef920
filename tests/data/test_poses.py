from contextlib import nullcontext

import numpy as np
import pytest

from mmagri.data.poses import PoseFile
from mmagri.errors import InputError

HALF_TURNED = [[-1, 0, 0, 0.5], [0, -1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]


def poses(tmp_path, text, name="poses.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return PoseFile(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "source,x,y,z,qx,qy,qz,qw\nrow/a.jpg,0.5,2,3,0,0,1,0\n"),
        ("p.csv", "\ufeffRow 3\r\nqw;qx;qy;qz;note;Photo;X;Y;Z\r\n0;0;0;1;;.\\row\\a;0,5;2;3\r\n"),
        ("p.csv", "frame,tx,ty,tz,qx,qy,qz,qw\n4,0.5,2,3,0,0,1,0\n"),
        ("p.csv", "frame,x_mm,y_mm,z_mm,qx,qy,qz,qw\n4,500,2000,3000,0,0,1,0\n"),
        ("p.csv", "time [s],X (cm),Y (cm),Z (cm),qx,qy,qz,qw\n0.1,50,200,300,0,0,1,0\n"),
        ("p.txt", "# timestamp tx ty tz qx qy qz qw\n0.2 1 2 3 0 0 1 0\n0.0\t0 2 3 0 0 -1 0\n"),
    ],
)
def test_forms(tmp_path, name, text):
    file = poses(tmp_path, text, name)
    np.testing.assert_allclose(file.at("row/a.jpg", 4, 0.1), HALF_TURNED, atol=1e-9)
    assert file.at("b.jpg", 5, 0.3) is None


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ("", "no poses"),
        ("0,0,0,0,0,0,90,1", "line 2: .*unit quaternion"),
        ("0,0,0,nan,0,0,0,1", "line 2: 'nan' is not a number"),
        ("0,0,0,0,0,0,1", "not 7 values"),
        ("0,0,5,0,0,0,0,0,1", "not 9 values"),
        ("0,0,0,0,0,0,0,1\n0,1,0,0,0,0,0,1", "line 3: frame 0 has another pose"),
    ],
)
def test_mistakes(tmp_path, rows, named):
    with pytest.raises(InputError, match=named):
        poses(tmp_path, f"frame,x,y,z,qx,qy,qz,qw\n{rows}")


@pytest.mark.parametrize(
    ("key", "positions", "is_refused"),
    [
        ("source", ["520,-250,1130"], True),
        ("source", ["52,-25,113"], True),
        ("frame", ["520,-250,0"], True),
        ("frame", ["0,0,0", "50,0,0", "100,0,0"], True),
        ("timestamp", ["0,0,0", "20,0,0", "40,0,0"], True),
        ("timestamp", ["120,8,1.1", "121,8,1.1", "121,8,1.1"], False),
        ("source", ["593000.5,5760000,42", "593002,5760000,42"], False),
    ],
)
def test_positions_that_look_like_millimetres_need_their_unit(tmp_path, key, positions, is_refused):
    rows = "".join(f"{index},{xyz},0,0,0,1\n" for index, xyz in enumerate(positions))
    with pytest.raises(InputError, match="looks like millimetres") if is_refused else nullcontext():
        poses(tmp_path, f"{key},x,y,z,qx,qy,qz,qw\n{rows}")
    stated = poses(tmp_path, f"{key},x_m,y_m,z_m,qx,qy,qz,qw\n{rows}")
    assert stated.at("0", 0, 0)[0, 3] == float(positions[0].split(",")[0])


@pytest.mark.parametrize(
    "row", ['0,1.5,0,"1,130",0,0,0,1', '0,"1,5",0,1.130,0,0,0,1', '0,0,0,"1,130",0,0,0,1']
)
def test_what_may_be_a_thousands_separator_is_refused(tmp_path, row):
    with pytest.raises(InputError, match=r"line 2: 1.130 may have a thousands separator"):
        poses(tmp_path, f"frame,x_mm,y_mm,z_mm,qx,qy,qz,qw\n{row}")


@pytest.mark.parametrize("zeros", ["", "000", "000000"])
def test_unix_times_may_count_smaller_units(tmp_path, zeros):
    file = poses(tmp_path, f"1700000000100{zeros} 0 0 0 0 0 0 1\n1700000000300{zeros} 1 0 0 0 0 0 1", "p.txt")
    assert file.at("", 0, 1700000000.2)[0, 3] == pytest.approx(0.5, abs=1e-4)


def test_a_sheet_needs_its_header(tmp_path):
    with pytest.raises(InputError, match="header row"):
        poses(tmp_path, "0,0,0,0,0,0,0,1")
