"""The machine itself: its processor, its memory bandwidth and its OpenCL devices."""

# Here, so that the command line can offer them without loading the rest.
OPENCL_DEVICE_TYPES = ("all", "cpu", "gpu", "accelerator", "custom", "default")
