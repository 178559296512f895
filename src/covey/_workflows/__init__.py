"""The public functions on tables and images, and their result classes."""
