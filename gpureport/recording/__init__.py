"""Reads the log of a program's WebGPU calls, as docs/recording-format.md has it. Nothing here loads a driver."""
