"""Replays a recording in a worker, with every dispatch watched: to choose a capture's checks, and as a case."""
