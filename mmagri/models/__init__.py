"""Importing this package registers mmagri's model parts with MMEngine."""

from mmagri.upstream.configs import register_all

register_all(__name__)
