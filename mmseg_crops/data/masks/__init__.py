"""Masks of any origin as class ids."""
