"""Users' text: files, and lines that are still arriving. No torch."""
