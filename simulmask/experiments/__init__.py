"""Whole jobs on top of the translator."""
