"""Exceptions, parameter and input validation, text formatting and the scikit-learn fallback."""
