"""Models of the clicks on pages of results: position bias, the click model, and co-clicks."""
