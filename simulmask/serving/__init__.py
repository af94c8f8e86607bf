"""The streaming server and its page."""
