"""Steppers hold a state on a device and move it through time."""
