"""Calibrating a depth camera against a colour camera, and aligning frames and data sets."""

from mmagri.data.registration.calibration import load_registration

__all__ = ["load_registration"]
