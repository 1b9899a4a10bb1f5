"""Whether training and serving computed the same features."""
