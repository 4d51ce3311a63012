"""The static geometry: all that is fixed, and the tables and tree through which kernels find it."""
