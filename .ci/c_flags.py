"""python c_flags.py FOLDER: writes what the recorder's C needs for wgpu-py's library, and prints its flags."""

import sys
from importlib.util import find_spec
from pathlib import Path

from gpureport.capture.native import building, headers

library = Path(find_spec("wgpu").origin).with_name("resources") / "libwgpu_native-release.so"
header = headers.fitting_header(library, headers.exports_of(library), None, None)
building.write_fitted(header, Path(sys.argv[1]))
print("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000", sep="\n")  # a tenth of the default, for time
print(*building.FLAGS, *header.flags, f"-I{sys.argv[1]}", '-DLIBRARY_PATH="any"', "-Wall", sep="\n")
