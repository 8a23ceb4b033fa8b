"""What `arraywise analyze` does: the three analyses in order, their tables, and one HTML page."""
