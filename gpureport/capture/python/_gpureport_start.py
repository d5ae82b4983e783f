"""python FLAGS _gpureport_start.py FOLDER (SCRIPT | -c CODE | -m MODULE) ARGUMENTS...

Starts the recorder in a Python that `-E`, `-I` or `-S` keeps from loading it, and then does as Python would have.
Any version of Python can read this file.
"""

import os
import sys

own = sys.modules["_gpureport_recorder.start"] = sys.modules["__main__"]
main = sys.modules["__main__"] = type(sys)("__main__")
vars(main)["__builtins__"] = __import__("builtins" if sys.version_info.major > 2 else "__builtin__")
__name__ = "_gpureport_recorder.start"  # which keeps this file out of call sites
here, folder, (what, arguments) = os.path.dirname(__file__), sys.argv[1], (sys.argv[2], sys.argv[3:])
has_first_path = not (getattr(sys.flags, "isolated", False) or getattr(sys.flags, "safe_path", False))

search_path = [entry for entry in (sys.path[1:] if has_first_path else sys.path) if entry != here]
if (sys.version_info.major, sys.version_info.minor) >= (3, 8):
    sys.path[:] = search_path
    sys.path.append(here)
    __import__("_gpureport_recorder").start(folder)
first = {"-c": "", "-m": os.getcwd()}.get(what, os.path.dirname(os.path.realpath(what)))
sys.path[:] = ([first] if has_first_path else []) + search_path
sys.argv[:] = [what]
sys.argv += arguments[1:] if what in ("-c", "-m") else arguments

try:
    if what == "-m":
        __import__("runpy")._run_module_as_main(arguments[0])
    elif what == "-c":
        exec(compile(arguments[0], "<string>", "exec"), vars(main))
    else:
        main.__file__ = os.path.join(os.getcwd(), what)
        with open(what, "rb") as file:
            source = file.read()
        exec(compile(source, main.__file__, "exec"), vars(main))
except Exception as error:
    trace = sys.exc_info()[2]
    error.__traceback__ = trace and trace.tb_next
    sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(1)
