"""Arrays only, no device: input values, views, textures, error bounds and the judge."""
