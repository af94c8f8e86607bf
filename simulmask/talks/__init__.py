"""Text of any length, translated sentence by sentence as it arrives."""
