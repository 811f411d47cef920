"""Importing this package registers mmagri's dataset and transforms with MMEngine."""

from mmagri.upstream.configs import register_all
from mmagri.upstream.repairs import repair_upstream

# Here, since a spawned worker imports this package to unpickle its dataset, and may import no other.
repair_upstream()
register_all(__name__)
