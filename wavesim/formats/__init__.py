"""Readers for the files that scenarios name. None of them runs code from a file."""
