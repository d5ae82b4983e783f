"""Records programs that use `webgpu.h`. The recorder is the C under `c`, which is built for each library."""
