"""The training and validation loops."""
