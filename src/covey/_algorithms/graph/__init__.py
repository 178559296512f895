"""Algorithms on sparse graphs."""
