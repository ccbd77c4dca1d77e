"""From annotations to a data set, new or updated."""
