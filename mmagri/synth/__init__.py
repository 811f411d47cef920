"""Seeded synthetic scenes with exact labels."""

from mmagri.synth.writing import JOBS, draw_scene, scene_seed, write_scenes

__all__ = ["JOBS", "draw_scene", "scene_seed", "write_scenes"]
