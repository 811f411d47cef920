"""From labelled crop photos to a robot that knows where to act."""

__version__ = "0.1.0"
