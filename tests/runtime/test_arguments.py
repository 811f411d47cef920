import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from mmagri.errors import InputError
from mmagri.runtime.predictor import Predictor
from tests.streams import CAMERA, PLANT_M, painted_model, row_frame, row_pose


@pytest.fixture
def model():
    return Predictor(*painted_model())


def points(result):
    return [target.xy for target in result.targets]


def test_a_file_is_turned_upright_and_named(model, tmp_path):
    bgr, _ = row_frame(0)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(bgr)[..., ::-1]).save(tmp_path / "番茄 1.png", exif=exif)
    result = model(str(tmp_path / "番茄 1.png"))
    assert len(result.targets) == 2
    assert result.to_json() == model(bgr).to_json() | {"source": "番茄 1.png"}


def test_a_file_brings_the_depth_and_camera_beside_it_unless_depth_is_given(model, tmp_path):
    bgr, depth = row_frame(0)
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "a.png"), bgr)
    cv2.imwrite(str(tmp_path / "depth/a.png"), depth)
    intrinsics = {"fx": 300, "fy": 300, "cx": 160, "cy": 120, "depth_scale": 0.001}
    (tmp_path / "camera.json").write_text(json.dumps(intrinsics))
    assert model(tmp_path / "a.png").targets[0].xyz[2] == pytest.approx(PLANT_M, abs=0.02)
    given = model(tmp_path / "a.png", depth=depth / 2000, camera=CAMERA)
    assert given.targets[0].xyz[2] == pytest.approx(PLANT_M / 2, abs=0.02)


def test_a_list_gives_each_frame_its_own_result_depth_and_camera(model):
    frames, depths = zip(*(row_frame(left) for left in (0, 10, 20)), strict=True)
    depths = [depth / 1000 for depth in depths]
    results = model(frames)
    assert [result.frame for result in results] == [0, 1, 2]
    assert [points(result) for result in results] == [points(model(frame)) for frame in frames]
    assert model([]) == []
    posed = model(frames, depths, camera=[replace(CAMERA, pose=row_pose(left)) for left in (0, 10, 20)])
    assert posed[2].targets[0].xyz == pytest.approx(posed[0].targets[0].xyz, abs=0.003)
    unposed = model(frames, depths, camera=CAMERA.matrix.tolist())
    assert unposed[0].targets[0].xyz[0] - unposed[2].targets[0].xyz[0] == pytest.approx(1 / 30, abs=0.003)


def test_mistakes_are_named(model, tmp_path):
    bgr, depth = row_frame(0)
    cv2.imwrite(str(tmp_path / "a.png"), bgr)
    (tmp_path / "broken.jpg").write_text("no photo")
    for arguments, message in [
        ([tmp_path / "missing.jpg"], "missing.jpg does not exist"),
        ([tmp_path / "broken.jpg"], "broken.jpg: not a JPEG"),
        ([tmp_path], "not one photo"),
        ([None], "not NoneType"),
        ([[bgr, bgr], depth], "`depth` must be a list of 2"),
        ([[bgr, bgr], [depth]], "`depth` must be a list of 2"),
    ]:
        with pytest.raises(InputError, match=message):
            model(*arguments)
