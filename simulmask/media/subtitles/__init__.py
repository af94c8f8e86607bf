"""SubRip, WebVTT and ASS."""
