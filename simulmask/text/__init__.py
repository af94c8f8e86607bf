"""Languages, prompts and chunk boundaries. No torch."""
