"""From YAML to typed checks, with errors that name the file, line and column."""
