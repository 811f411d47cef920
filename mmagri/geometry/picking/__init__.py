"""Where to cut the stem of a truss."""
