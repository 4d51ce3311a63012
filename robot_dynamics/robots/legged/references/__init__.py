"""References for walking robots."""
