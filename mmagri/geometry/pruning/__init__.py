"""Where to cut the laterals of a main stem."""
