"""Classes whose fields and methods both Python and compiled code can use."""
