"""The steps from a graded log to a model, once every parameter has its value."""
