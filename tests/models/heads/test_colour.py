from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from mmagri.models.heads.colour import HSVThresholdHead, KMeansHead, OtsuHead

RED, PINK, GREEN, BLUE, GREY = (220, 60, 20), (220, 20, 60), (30, 200, 30), (30, 30, 200), (120, 120, 120)


def stripes(values):
    """(1, channels, 8, 8 for each value)."""
    row = torch.tensor(values).view(len(values), -1).T.repeat_interleave(8, dim=1)
    return row[None, :, None].expand(-1, -1, 8, -1)


def teach(head, colours, labels):
    sample = SimpleNamespace(gt_sem_seg=SimpleNamespace(data=stripes(labels)[0]))
    return head.loss([stripes(colours).float()], [sample], None)["loss_colour"]


def classes_of(head, colours):
    return head.predict([stripes(colours).float()], None, None).argmax(dim=1)[0, 4, 4::8].tolist()


@pytest.mark.parametrize("kind", [HSVThresholdHead, KMeansHead])
def test_learns_from_all_steps_and_gives_the_commonest_class(kind):
    head = kind(num_classes=3)
    teach(head, [GREEN, GREY], [0, 0])
    assert classes_of(head, [RED, GREEN]) == [0, 0]
    teach(head, [RED, RED, BLUE], [2, 2, 0])
    teach(head, [PINK, BLUE, BLUE, BLUE], [1, 255, 255, 255])
    assert classes_of(head, [RED, PINK, GREEN, BLUE, GREY]) == [2, 2, 0, 0, 0]


def test_thresholds_are_one_range_of_hue_which_may_wrap():
    head = HSVThresholdHead(num_classes=2)
    yellow, magenta, cyan = (200, 200, 30), (200, 30, 200), (30, 200, 200)
    teach(head, [RED, PINK, cyan, yellow, yellow, magenta, magenta], [1, 1, 1, 0, 0, 0, 0])
    # Leaving cyan out gives an F1 of 4/5. Reaching it costs two stripes of background: 6/8.
    assert classes_of(head, [RED, (220, 20, 20), PINK, cyan, yellow, magenta]) == [1, 1, 1, 0, 0, 0]


def test_clusters_ignore_the_labels():
    head = KMeansHead(num_classes=2, clusters=2)
    teach(head, [RED, RED, PINK, BLUE, BLUE], [1, 1, 0, 0, 0])
    assert classes_of(head, [RED, PINK, BLUE]) == [1, 1, 0]


def test_a_speck_is_outvoted():
    head = HSVThresholdHead(num_classes=2)
    teach(head, [RED, GREEN], [1, 0])
    photo = stripes([GREEN]).float().clone()
    photo[0, :, 3:5, 3:5] = torch.tensor(RED)[:, None, None]
    assert not head.predict([photo], None, None).argmax(dim=1).any()


def test_a_photo_that_is_all_ignored_teaches_nothing():
    head = KMeansHead(num_classes=2)
    assert teach(head, [RED], [255]) == 0
    assert not head.counts.any()


def test_otsu_is_opencvs_on_each_photo():
    head, random = OtsuHead(num_classes=2, window=1), np.random.default_rng(0)
    teach(head, [RED, GREEN], [1, 0])
    for gain in (1, 0.3):
        rgb = (gain * random.beta(0.6, 0.9, (3, 16, 16)) * 255).astype(np.uint8).repeat(4, 1).repeat(4, 2)
        redness = (rgb[0] // 4 + 63 - rgb[1] // 4).astype(np.uint8)
        _, expected = cv2.threshold(redness, 0, 1, cv2.THRESH_OTSU)
        found = head.predict([torch.from_numpy(rgb)[None].float()], None, None).argmax(dim=1)[0]
        assert np.array_equal(found, expected)
