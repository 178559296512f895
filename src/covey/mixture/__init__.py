"""Mixture models that stand in for those of sklearn.mixture."""

from covey._utils.exports import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)
