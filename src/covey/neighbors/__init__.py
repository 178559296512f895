"""Nearest-neighbor search that stands in for that of sklearn.neighbors."""

from covey._utils.exports import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)
