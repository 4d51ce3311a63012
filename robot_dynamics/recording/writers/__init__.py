"""Writing a run as a rosbag2 or as CSV files."""
