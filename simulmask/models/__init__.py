"""Loading stock transformers models, and running packed steps on them."""
