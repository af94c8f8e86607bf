"""Metrics, and other systems' logs. No torch."""
