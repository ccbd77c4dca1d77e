"""Scenes, and the splits that keep each one whole."""
