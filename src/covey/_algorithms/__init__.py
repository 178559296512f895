"""Functions on arrays. They trust their input, and know nothing of files or scikit-learn."""
