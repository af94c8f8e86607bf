"""Direct preference optimisation (Rafailov et al., 2023) on rollouts: python dpo.py [MODEL]"""

import sys

import torch
from sacrebleu import sentence_chrf
from torch.nn.functional import logsigmoid

from simulmask import Sample, Translator, WaitK, sample_sentences

model = sys.argv[1] if sys.argv[1:] else "google-t5/t5-small"
how = {"target_lang": "fr", "dtype": "float32", "max_target_tokens": 30}
translator = Translator.from_pretrained(model, policy=WaitK(2), search=Sample(), **how)
optimiser = torch.optim.AdamW(translator.parameters(), lr=1e-5)

preferences = []  # the best and the worst of four translations
for source, reference in zip(sample_sentences("en")[:2], sample_sentences("fr"), strict=False):
    drawn = translator.translate([(source, {"seed": seed}) for seed in range(4)])
    drawn.sort(key=lambda result: sentence_chrf(result.text, [reference]).score)
    preferences += drawn[-1].rollout, drawn[0].rollout

# A rollout remembers the model that drew it, which serves as the reference model.
before = torch.tensor([sum(rollout.log_probs) for rollout in preferences])
for step in range(3):
    now = torch.stack([scores.sum().cpu() for scores in translator.log_probs(preferences)])
    better, worse = (now - before).view(-1, 2).T
    loss = -logsigmoid(0.1 * (better - worse)).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(f"step {step}: loss {loss.item():.3f}")
