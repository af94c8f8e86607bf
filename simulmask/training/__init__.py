"""Fine-tuning, on the decoder's own prompt, chunker, tapes and forward pass."""
