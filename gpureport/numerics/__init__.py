"""Arrays only, no device: input values, views, error bounds and the judge."""
