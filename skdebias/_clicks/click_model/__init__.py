"""The click model: `pages` are read, `appeal` is parted from examination, and both are served."""
