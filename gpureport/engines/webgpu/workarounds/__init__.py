"""Each fault of wgpu or Mesa that a kernel must not be blamed for. docs/wgpu-gaps.md lists them for users."""
