"""The plants in a mask, and their traits."""
