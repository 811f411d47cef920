"""Review states, and what training reads in each."""

import json

import cv2
import numpy as np
import pytest

from mmagri.data.formats.labelme_writer import mask_shape
from mmagri.errors import InputError
from mmagri.masks import Mask
from mmagri.results import Instance, Result


def test_a_half_labelled_photo_is_not_trained_on(scene, photo):
    page = photo(scene.root).box(10, 10, 50, 50)
    assert (page.progress, scene.trained_on()) == ("in progress", [])
    assert (page.do("finish").progress, scene.trained_on()) == ("finished", ["a.png"])
    assert page.box(100, 10, 150, 50).progress == "finished"
    assert (page.do("reopen").progress, scene.trained_on()) == ("in progress", [])
    assert page.do("undo").progress == "finished"


def test_proposals_skip_what_is_labelled_and_wait_even_in_a_finished_photo(scene, model, photo):
    page = photo(scene.root, model=model).do("add_regions", (245, 45)).do("finish").do("propose")
    assert (page.shown("is_proposed"), len(scene.saved())) == ([False, True], 1)
    with pytest.raises(InputError, match="nothing that is not labelled"):
        page.do("propose")
    page.do("erase", (70, 80), radius=5)
    assert len(scene.saved()) == 1
    page.do("accept")
    assert scene.iou(scene.saved()[1][1], scene.left) > 0.97
    assert page.shown("by_model") == [False, True]


def test_rejecting_every_proposal_does_not_say_that_the_photo_is_empty(scene, model, photo):
    page = photo(scene.root, model=model).do("propose")
    assert page.state["progress"] == {"state": "proposed", "confidence": pytest.approx(0.85)}
    assert (page.do("reject").do("reject").progress, scene.trained_on()) == ("unlabelled", [])
    assert page.do("undo").state["selected"] == 0


def test_undoing_an_acceptance_selects_that_proposal(scene, model, photo):
    page = photo(scene.root, model=model).do("propose").do("accept")
    assert (page.state["selected"], page.do("undo").state["selected"]) == (1, 0)


def test_proposing_for_a_folder_leaves_labelled_photos_alone(scene, model, photo):
    page = photo(scene.root, model=model).box(10, 150, 50, 200)
    before = (scene.root / "a.json").read_bytes()
    states = [page.session.propose({"photo": key})["state"] for key in page.session.dataset.photos]
    assert (states, (scene.root / "a.json").read_bytes()) == (["in progress", "proposed"], before)
    assert [one["state"] for one in photo(scene.root).session.describe({})["photos"]] == states


def test_a_box_model_proposes_boxes_and_a_drawing_replaces_its_proposal(scene, model, photo):
    model.predict = lambda capture: Result(capture.size_wh, [Instance("ripe", 0.6, (5, 150, 45, 190))])
    page = photo(scene.root, model=model).do("propose")
    assert page.shown("is_box") == [True]
    page.box(6, 150, 44, 190)
    assert (page.shown("is_box"), page.shown("is_proposed"), page.shown("by_model")) == ([False],) * 3


def test_a_file_from_before_there_were_states_is_finished(scene, photo):
    shape = mask_shape("ripe", Mask.crop(scene.ring))
    shape |= {"flags": {"model-labelled": True}, "description": "model-labelled, score 0.90"}
    (scene.root / "a.json").write_text(json.dumps({"version": "5.4.1", "flags": {}, "shapes": [shape]}))
    page = photo(scene.root)
    assert (page.progress, page.shown("by_model"), page.shown("is_proposed")) == ("finished", [True], [False])
    np.testing.assert_equal(scene.saved(), [("ripe", scene.ring)])


@pytest.mark.slow
def test_a_trained_bundle_proposes_labels(toy, bundle, photo, tmp_path):
    import mmagri

    cv2.imwrite(str(tmp_path / "plant.png"), toy.plant(201)[0])
    page = photo(tmp_path, model=mmagri.load(bundle)).do("propose")
    assert (set(page.shown("label")), page.progress) == ({"lateral", "main_stem"}, "proposed")
