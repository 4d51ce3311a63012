"""Each sensor twice: as the plant samples it, and as a filter expects it."""
