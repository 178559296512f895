"""Rendering of result records as HTML and terminal text."""
