"""The image's entry point: the command line where there are arguments, else the action's INPUT_* variables."""

import sys

from gpureport.github.step import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
