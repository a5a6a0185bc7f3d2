"""A snapshot in, ranked frames out."""
