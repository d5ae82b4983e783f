"""Changes that WGSL allows any GPU to make, made on purpose on the adapter. Each is a `runs.Probe`."""
