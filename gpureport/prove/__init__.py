"""Proves kernels free of races and stray indexes, or suggests sizes at which to look for them."""
