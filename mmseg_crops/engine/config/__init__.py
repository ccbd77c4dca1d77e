"""From a config file, flags and data to the complete, plain config of one run."""
