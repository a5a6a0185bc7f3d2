"""What each "auto" becomes. Whatever is measured on the log is measured on a `split.Split`."""
