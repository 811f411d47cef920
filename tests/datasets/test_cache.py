import errno
import pickle

import numpy as np

from mmagri.datasets.cache import DiskCache


def maps(value):
    return {"img": np.full((400, 1000), value, np.uint8)}


def test_what_came_first_is_kept_and_cannot_be_changed():
    cache = DiskCache(limit_mb=1)
    for value in range(5):
        cache.put(str(value), maps(value))
    cache.get("1")["img"][:] = 9
    assert [(kept := cache.get(str(value))) and kept["img"].mean() for value in range(5)] == [
        0,
        1,
        2,
        None,
        None,
    ]


def test_workers_never_write_into_one_file(monkeypatch):
    cache = DiskCache(limit_mb=1)
    cache.put("parent's", maps(1))
    assert pickle.loads(pickle.dumps(cache)).get("parent's") is None
    monkeypatch.setattr("os.getpid", lambda: -1)
    cache.put("child's", maps(2))
    assert cache.get("parent's") is None and cache.get("child's")["img"].mean() == 2


def test_a_full_disk_only_ends_the_caching(monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache = DiskCache(limit_mb=1)
    monkeypatch.setattr("os.pwrite", no_room)
    cache.put("a", maps(1))
    assert cache.get("a") is None
