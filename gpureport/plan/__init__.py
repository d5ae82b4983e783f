"""From checks to cases, and from a case to its kernels, tensors and dispatches. No data and no device."""
