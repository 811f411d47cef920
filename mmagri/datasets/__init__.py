"""Importing this package registers mmagri's dataset and transforms with MMEngine."""

# This also adapts upstream, which a spawned worker needs before it unpickles mmdet's transforms.
from mmagri.upstream.registering import register_all

register_all(__name__)
