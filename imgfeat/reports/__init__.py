"""Pages, plots, text tables and CSV files for people to read."""
