"""How `core.jit` drives Numba. These files and `core.lanes` alone use its private parts."""
