"""The size at which an image goes to the network."""
