"""Designs, plots and treatments, and the tables about them."""
