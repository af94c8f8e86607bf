"""All that is stored of a run: its folder, its identity, and safe writing. No torch."""
