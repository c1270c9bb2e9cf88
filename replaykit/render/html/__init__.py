"""Pages that are one file each, and make no request."""
