"""Ground scale, vector files and spray maps."""
