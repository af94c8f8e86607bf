"""The tree of all settings, each declared once. No torch, so that bad ones are refused at once."""
