"""From masks to the places where a robot acts."""

from mmagri.geometry.pruning.branch import ROLES, Branch
from mmagri.geometry.pruning.cut_points import METHODS, find_cut_points, merge_branches, plan_cuts

__all__ = ["METHODS", "ROLES", "Branch", "find_cut_points", "merge_branches", "plan_cuts"]
