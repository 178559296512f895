"""Frozen result records, and the serialization of models."""
