"""The part that a class plays in a plant. Pruning and picking share these words."""

MAIN_STEM = "main_stem"
LATERAL = "lateral"
"""A leaf stalk or a side shoot, which pruning cuts."""
BRANCH = "branch"
"""One class that holds both main stems and laterals. The geometry tells them apart."""
PEDUNCLE = "peduncle"
"""The stalk from the main stem to a truss's first fork, which picking cuts."""
RACHIS = "rachis"
"""A truss's axis beyond that fork, or the stalk of a truss that has no fruit."""
PICK = "pick"
LEAVE = "leave"
"""A truss that is to be picked, and one that is not."""
TRUSS = "truss"
"""A truss whose class does not say whether it is ripe, so that its colour decides."""
FRUIT = "fruit"
KEEP_OUT = "keep_out"
"""Anything else that a blade must not touch, such as a wire."""

TRUSS_ROLES = (PICK, TRUSS, LEAVE)

NAMES_BY_ROLE = {
    MAIN_STEM: ("main_stem", "mainstem", "trunk", "主茎", "主干"),
    LATERAL: ("lateral", "side_stem", "side_shoot", "lateral_branch", "sucker", "侧枝"),
    BRANCH: ("branch",),
    PEDUNCLE: ("peduncle", "果梗"),
    RACHIS: ("rachis",),
    PICK: ("pick", "ripe_truss", "red_truss"),
    LEAVE: ("leave", "unripe_truss", "green_truss"),
    TRUSS: ("truss", "cluster", "bunch", "果串"),
    FRUIT: ("fruit", "tomato", "番茄"),
    KEEP_OUT: ("keep_out",),
}
"""Each role, with the class names that have it by default."""


def geometry_role(class_role: str) -> str | None:
    """Return the role as the pruning rules take it: None to have it inferred, and else one of three."""
    if class_role == BRANCH:
        return None
    return class_role if class_role in (MAIN_STEM, LATERAL) else KEEP_OUT
