"""CPU kernels in C, for the small and ragged shapes of a decoding step."""
