"""Seeded synthetic scenes with exact labels."""

from mmagri.data.synth.writing import JOBS, scene_seed, write_scenes

__all__ = ["JOBS", "scene_seed", "write_scenes"]
