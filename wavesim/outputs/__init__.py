"""What is taken from a stepper between bursts of steps."""
