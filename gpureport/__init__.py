"""The CI check for WebGPU compute kernels."""
