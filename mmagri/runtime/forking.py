"""Lets a forked child go on using a model that its parent loaded."""

import os

import cv2

_thread_counts: list[int] = []


def _stop_opencv_threads() -> None:
    """A child would inherit the pool's locks, but not the threads that hold them."""
    _thread_counts.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


def _restore_opencv_threads() -> None:
    cv2.setNumThreads(_thread_counts.pop())


def survive_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_stop_opencv_threads,
            after_in_parent=_restore_opencv_threads,
            after_in_child=_restore_opencv_threads,
        )
