"""Steps finite-difference equations."""
