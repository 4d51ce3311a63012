"""Reading bags and CSV files into series."""
