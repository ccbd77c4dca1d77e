"""Whether a result can be trusted, by how like the training photos its image and its mask are."""
