"""Turns a shader with directives or placeholders into plain WGSL, keeping track of the original lines."""
