"""Recording and scoring a run, its files, and reading anyone's recording."""
