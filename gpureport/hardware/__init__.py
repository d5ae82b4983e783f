"""The machine itself: its processor, its memory bandwidth and its OpenCL devices."""
