"""Translating a corpus into a run folder."""
