"""From a wrong element to its cause, by experiments on the simulator. `search.py` has them in order."""
