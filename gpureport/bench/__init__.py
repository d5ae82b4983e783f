"""Times verified kernels on each adapter, and compares the figures with earlier ones."""
