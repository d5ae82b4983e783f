"""Turns the folder of a wgpu API trace into a recording.

`ron` reads the text, and `actions` gives it types. `objects` knows what each name stands for, `commands` follows the
command buffers, and `converting` the whole trace. They write to a `log`, and tell `doubts` what a trace cannot settle.
`rewrites` puts uploads back between their dispatches, and `guesses` follows the data that a trace lacks.
"""
