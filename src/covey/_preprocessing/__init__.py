"""Conversion of a typed table to a matrix: column types, selection, encoding and imputation."""
