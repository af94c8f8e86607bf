"""Who sees whom, at what position, and where the keys are kept."""
