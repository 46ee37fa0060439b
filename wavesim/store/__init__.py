"""Where results go, and how they come back."""
