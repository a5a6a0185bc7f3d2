"""The edge: frames and ids in, validated integer arrays out."""
