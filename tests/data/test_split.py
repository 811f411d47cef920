import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mmagri.data import load_data
from mmagri.data.split import ensure_val
from mmagri.errors import InputError

COPIES = {
    "same": lambda rgb: rgb,
    "mirrored": np.fliplr,
    "quarter-turned": np.rot90,
    "darker": lambda rgb: (rgb * 0.6).astype(np.uint8),
    "brighter": lambda rgb: cv2.convertScaleAbs(rgb, alpha=1.2, beta=20),
    "stretched": lambda rgb: cv2.resize(rgb, (160, 160)),
    "turned": lambda rgb: cv2.warpAffine(rgb, cv2.getRotationMatrix2D((119.5, 89.5), 17, 1), (240, 180)),
}


def add(write, stem, rgb=None, name="stem", **options):
    rgb = write.photo(f"{stem}.jpg", rgb, (240, 180), **options)
    write.labelme(stem, [{"label": name}], photo=False)
    return rgb


def val_names(data):
    return {sample.name for sample in data.splits["val"]}


def test_augmented_copies_in_val_are_named_and_other_photos_are_not(write, found):
    for kind, change in COPIES.items():
        add(write, f"val/{kind}", change(add(write, f"train/{kind}")), quality=50)
    for index in range(20):
        add(write, f"val/{index}")
    data = load_data(write.root)
    assert set(data.copies) == {(f"train/{kind}.jpg", f"val/{kind}.jpg") for kind in COPIES}
    for kind, message in zip(sorted(COPIES), found(data, "leak"), strict=True):
        assert f"val/{kind}.jpg" in message and f"train/{kind}.jpg" in message
    assert ensure_val(data, write.root / "unused.json") is data


def test_a_made_split_is_seeded_and_keeps_copies_and_classes(write, tmp_path):
    for index in range(10):
        add(write, f"{index}-copy", np.fliplr(add(write, f"{index}-photo")))
    add(write, "rare", name="pole")
    data = load_data(write.root)
    chosen = [val_names(ensure_val(data, tmp_path / f"{seed}.json", seed)) for seed in range(8)]
    for val in chosen:
        assert len(val) == 4 and len({name[0] for name in val}) == 2 and "rare.jpg" not in val
    assert len(set(map(frozenset, chosen))) > 4
    assert val_names(ensure_val(data, tmp_path / "again.json", 3)) == chosen[3]


def test_the_record_outlasts_the_seed_and_new_photos(write, tmp_path):
    photos = {f"{index}.jpg": add(write, str(index)) for index in range(5)}
    (name,) = val_names(ensure_val(load_data(write.root), tmp_path / "split.json"))
    add(write, "new")
    add(write, "copy", photos[name])
    data = ensure_val(load_data(write.root), tmp_path / "split.json", seed=9)
    assert (val_names(data), len(data.splits["train"])) == ({name, "copy.jpg"}, 5)


def test_too_few_photos_or_a_foreign_record(write, tmp_path):
    add(write, "a")
    with pytest.raises(InputError, match="at least two"):
        ensure_val(load_data(write.root), tmp_path / "split.json")
    add(write, "b")
    (tmp_path / "split.json").write_text('{"train": ["x"], "val": ["y"]}')
    with pytest.raises(InputError, match="made for other photos"):
        ensure_val(load_data(write.root), tmp_path / "split.json")


def plants(write, width):
    """A scene with enough detail to be known again."""
    return cv2.resize(write.rng.integers(0, 255, (36, width // 5, 3), np.uint8), (width, 180))


def test_the_shots_of_a_burst_stay_in_one_split(write, tmp_path):
    for burst in range(5):
        scene = plants(write, 360)
        for shot in range(3):
            add(write, f"IMG_{30 * burst + 10 * shot}", scene[:, 50 * shot : 50 * shot + 240])
    data = load_data(write.root)
    assert data.copies == ()
    bursts = [{f"IMG_{30 * burst + 10 * shot}.jpg" for shot in range(3)} for burst in range(5)]
    for seed in range(2):
        assert val_names(ensure_val(data, tmp_path / f"{seed}.json", seed)) in bursts


def test_shots_within_seconds_stay_in_one_split_whatever_their_names(write, tmp_path):
    for index in range(10):
        exif = Image.Exif()
        taken = f"2024:06:01 10:0{index % 5}:0{index // 5}"
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken}
        add(write, str(index), exif=exif)
    val = val_names(ensure_val(load_data(write.root), tmp_path / "split.json"))
    assert val in [{f"{index}.jpg", f"{index + 5}.jpg"} for index in range(5)]


def test_a_video_s_frames_are_split_in_stretches(write, tmp_path):
    row = plants(write, 1000)
    for index in range(15):
        add(write, str(index), row[:, 50 * index : 50 * index + 240])
    val = val_names(ensure_val(load_data(write.root), tmp_path / "split.json"))
    assert val in [{f"{start + step}.jpg" for step in range(3)} for start in range(0, 15, 3)]


def test_photos_that_are_numbered_one_after_another_stay_together(write, tmp_path):
    runs = [{f"IMG_{start + step}" for step in (0, 1, 3)} for start in range(100, 600, 100)]
    for stem in sorted(set.union(*runs)):
        add(write, stem)
    val = val_names(ensure_val(load_data(write.root), tmp_path / "split.json"))
    assert {name.removesuffix(".jpg") for name in val} in runs
