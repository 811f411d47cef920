"""SAM, and encoding ahead. Only the slow test runs SAM itself, which it downloads."""

import threading

import cv2
import pytest

from mmagri.errors import InputError
from mmagri.labelling.prefetch import Prefetcher


def test_photos_that_were_passed_by_are_not_encoded_and_failures_are_tried_again():
    started, release, done = threading.Event(), threading.Event(), []

    def work(key):
        started.set()
        release.wait()
        done.append(key)
        if done == ["a", "d", "bad"]:
            raise InputError("damaged")
        return key.upper()

    ahead = Prefetcher(work, kept=3)
    ahead.want(["a", "b", "c"])
    started.wait()
    ahead.want(["d", "bad"])
    release.set()
    with pytest.raises(InputError, match="damaged"):
        ahead.get("bad")
    ahead.want(["bad", "e", "f"])
    assert (ahead.get("f"), ahead.get("bad"), ahead.is_ready("a")) == ("F", "BAD", False)
    assert done == ["a", "d", "bad", "bad", "e", "f"]


@pytest.mark.slow
def test_sam_outlines_a_fruit_from_a_click_or_a_box(scene, photo):
    pytest.importorskip("transformers", reason="the sam extra is not installed")
    from mmagri.cli.label import SAM_MODEL
    from mmagri.labelling.sam import Sam

    bgr = cv2.imread(str(scene.root / "a.png"))
    bgr[scene.green] = (30, 200, 230)
    cv2.imwrite(str(scene.root / "a.png"), bgr)
    page = photo(scene.root, sam=Sam(SAM_MODEL)).do("add_segment", (160, 185))
    page.do("add_segment", (30, 40), (110, 120)).do("finish")
    (_, clicked), (_, boxed) = scene.saved()
    assert min(scene.iou(clicked, scene.green), scene.iou(boxed, scene.left)) > 0.85
