"""Carries out a plan: in memory, in a new folder, or in one that holds part of it already."""
