"""Predicting and measuring many inputs, with resuming and shards."""
