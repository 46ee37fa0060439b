"""Plans runs of a user's own matrices."""
