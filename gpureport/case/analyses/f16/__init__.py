"""For a kernel that rounds to f16 on its way, for which the usual bound is too loose."""
