"""Read and write files: text, tables, YAML and XML."""
