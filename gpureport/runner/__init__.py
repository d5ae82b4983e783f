"""The parent's side of a run: choosing adapters, supervising workers, and collecting cases into a report."""
