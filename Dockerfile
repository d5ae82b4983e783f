# Debian 13 for Mesa 25: the lavapipe of Mesa 22.3 (Debian 12) silently cuts long loops short.
FROM debian:trixie-slim

# mesa-vulkan-drivers holds lavapipe and the AMD and Intel drivers. NVIDIA's driver is mounted in by its container
# toolkit: without libegl1 and libxext6 it does not load. A bare "--gpus all" may bring no manifests, so those for
# OpenCL and EGL are here, where the toolkit's own would cover them. Vulkan's is the nvidia_icd.json in gpureport,
# which gpureport gives to the loader only where the toolkit brought none.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates libegl1 libvulkan1 libxext6 mesa-vulkan-drivers ocl-icd-libopencl1 python3 python3-venv \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir -p /etc/OpenCL/vendors /usr/share/glvnd/egl_vendor.d \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd \
    && echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}' \
        > /usr/share/glvnd/egl_vendor.d/10_nvidia.json

# pip compiles the bytecode as it installs, which a user who cannot write to /opt could not do later.
# Of Z3 only the program is used, and its library takes twice as much room.
COPY requirements.txt /opt/source/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --only-binary :all: --requirement /opt/source/requirements.txt \
    && rm /opt/venv/lib/python3*/site-packages/z3/lib/libz3*

# All of the build's context stays, so that the action can tell what a published image was made from.
COPY . /opt/source/
COPY entrypoint.py /opt/
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /opt/source \
    && /opt/venv/bin/pip check \
    && chmod a+r /opt/entrypoint.py \
    && install -d -m 1777 /work

# Vulkan needs "graphics" even for compute. A user with no home folder still gets a shader cache.
ENV PATH=/opt/venv/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility \
    XDG_CACHE_HOME=/tmp/cache
WORKDIR /work
ENTRYPOINT ["/opt/venv/bin/python", "/opt/entrypoint.py"]
