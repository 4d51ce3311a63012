"""A run as 3D shapes, live or played back, for the page, films and rviz."""
