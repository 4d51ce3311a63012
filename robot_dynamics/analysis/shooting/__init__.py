"""`identify --fit`: any model's parameters, by multiple shooting."""
