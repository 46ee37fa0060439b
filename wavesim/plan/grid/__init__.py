"""Plans finite-difference runs."""
