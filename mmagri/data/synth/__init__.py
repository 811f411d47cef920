"""Seeded synthetic scenes with exact labels."""

from mmagri.data.synth.writing import JOBS, draw_photo, draw_scene, scene_seed, write_scenes

__all__ = ["JOBS", "draw_photo", "draw_scene", "scene_seed", "write_scenes"]
