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


def test_a_sheet_needs_its_header(tmp_path):
    with pytest.raises(InputError, match="header row"):
        poses(tmp_path, "0,0,0,0,0,0,0,1")
