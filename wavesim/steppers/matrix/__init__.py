"""Steps a user's own matrices, a block of time at once."""
