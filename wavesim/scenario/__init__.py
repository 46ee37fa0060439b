"""Scenario files: reading them, their typed tables, and messages about their mistakes."""
