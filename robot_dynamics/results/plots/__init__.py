"""Drawing logs and charts with Matplotlib."""
