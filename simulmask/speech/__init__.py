"""Sound in, timed words out."""
