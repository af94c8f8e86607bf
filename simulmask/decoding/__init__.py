"""The decoding loop: stream state, scheduling and search."""
