"""A recording as a model meets it: what it measured and commanded, in short windows."""
