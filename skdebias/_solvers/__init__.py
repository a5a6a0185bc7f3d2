"""A weighted log in, a ranker out. Nothing here knows of serving."""
