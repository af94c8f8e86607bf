"""Sentences with their references, from users' files and from datasets. No torch."""
