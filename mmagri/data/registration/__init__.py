"""Calibrating a colour camera against a depth camera or an arm, and aligning frames and data sets."""

from mmagri.data.registration.calibration import load_registration
from mmagri.data.registration.hand_eye import HandEye, load_hand_eye

__all__ = ["HandEye", "load_hand_eye", "load_registration"]
