"""Users' files and frames to columns, and checking them."""
