"""A paper's runs, statistics and tables."""
