"""Checkpoints, the best model, and the progress bar."""
