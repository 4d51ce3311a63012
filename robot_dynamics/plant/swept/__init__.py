"""Models without contact forces in a world: their floor, their hits, and objects beside them."""
