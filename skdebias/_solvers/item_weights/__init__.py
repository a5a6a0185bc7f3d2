"""Item–item weights, by regressing each item on the others."""
