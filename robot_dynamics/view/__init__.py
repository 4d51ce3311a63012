"""What a person looks at: the scene and the report."""
