"""Scores of masks and of counts, and their intervals."""
