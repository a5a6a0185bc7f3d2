"""A folder for each method, with its `protocol.Part`, and the `protocol.Method` that fits it."""
