"""Symbolic regression: finds formulas of the columns in which a target is linear."""
