"""What a person looks at: the scene, the views that show it, and the report."""
