"""Readers for the files that people write: text, tables and YAML."""
