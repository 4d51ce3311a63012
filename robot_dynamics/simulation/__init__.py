"""The offline driver."""
