"""The GitHub Action, and the only reader of GitHub's variables.

`launch` runs on the runner and starts the entry point, in the image or in a virtual environment. `step` is that
entry point. Nothing is installed yet when `launch` runs, so all that it imports needs only Python 3.10 itself.
"""
