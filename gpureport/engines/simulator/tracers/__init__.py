"""Watchers that find no hazard. They answer a question about one run, or change how it rounds."""
