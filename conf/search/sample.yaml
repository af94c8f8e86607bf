# Shaped by logits.temperature, logits.top_k and logits.top_p.
_target_: simulmask.decoding.search.Sample
seed: 0
