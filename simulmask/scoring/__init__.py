"""Metrics and run folders. No torch."""
