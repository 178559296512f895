"""Reading and writing of tables and images, and atomic file writes."""
