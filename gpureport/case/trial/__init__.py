"""One family of values at one shape: the inputs, the reference and the buffers' bytes, shared by all of its runs."""
