"""The mathematics, in NumPy alone: it knows neither devices nor files."""
