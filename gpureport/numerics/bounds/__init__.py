"""Evaluates NumPy's functions on pairs of a float64 value and a bound on the error that WGSL allows in it.

The accuracy of each operation is from the WGSL spec's table "Accuracy of Concrete Floating Point Expressions".
"""
