"""The `simulmask` command. Only this layer knows Hydra, and it imports torch late."""
