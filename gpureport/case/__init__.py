"""Runs and judges one case. Start at `pipeline.py`."""
