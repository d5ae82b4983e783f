"""What tells a right result from a wrong one. `inspection.py` asks each oracle in turn."""
