"""Parsing of cell text: null tokens, numbers, dates and column type inference."""
