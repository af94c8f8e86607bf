"""Sound, subtitles, and text that is still arriving. No torch."""
