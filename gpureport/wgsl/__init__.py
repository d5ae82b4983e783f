"""WGSL as text: preprocessing, tokens, declarations, memory layout and rewrites. No device is involved."""
