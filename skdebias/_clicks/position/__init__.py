"""Position bias: how often each slot of a page is examined."""
