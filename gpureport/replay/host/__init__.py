"""Faults in a program's own calls. Each rule has a module, and `watch` shows them the steps of a replay."""
