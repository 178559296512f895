"""Slow, obvious references. Nothing here imports covey."""
