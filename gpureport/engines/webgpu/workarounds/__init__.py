"""Each fault of wgpu or Mesa that a kernel must not be blamed for. docs/simulator.md tells users of them."""
