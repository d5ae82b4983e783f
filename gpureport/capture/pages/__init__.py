"""Records pages in Chromium, over the DevTools protocol on a pipe, so that no port is opened for it.

`tap.py` puts the recorder into every page and worker, and writes what they send. `visiting.py` drives a browser of its
own for `--page`, and `proxy.py` runs in place of a browser that a Node program starts.
"""

TAPPED_FLAG = "--gpureport-tapped"  # Chromium ignores it. It tells a browser that is recorded from one that is not
