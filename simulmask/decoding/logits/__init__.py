"""Logit control: what changes the scores between the model and the search."""
