"""Records a running program's compute work, and writes it as a config.

`python`, `javascript` and `native/c` hold the recorders, which run in the program and import nothing of gpureport's.
"""
