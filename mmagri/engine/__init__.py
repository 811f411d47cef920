"""Importing this package registers all of mmagri's modules with MMEngine."""

from mmagri.upstream.registering import register_all

for package in ("mmagri.models", "mmagri.datasets", "mmagri.evaluation", __name__):
    register_all(package)
