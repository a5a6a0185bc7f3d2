"""What follows what: `counts` has the formula, `part` its weights, and `method` the search."""
