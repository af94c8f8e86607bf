"""A policy that looks at the source text, and at how sure the model is.

python entropy_policy.py [MODEL]
simulmask eval -m policy=custom policy._target_=entropy_policy.Wary +policy.entropy=1,2,3
"""

import sys
from dataclasses import dataclass

from simulmask import Adaptive, Translator, evaluate, sample_sentences, trace

UNFINISHED = {"a", "an", "the", "of", "in", "to", "for", "and"}


@dataclass
class Wary(Adaptive):
    """Writes the next chunk if the model is sure of it, unless a phrase has only just begun."""

    entropy: float = 2.0  # in nats

    def trusted(self, progress, drafts):
        if progress.source[-1].lower() in UNFINISHED:
            return ()
        return [chunk for chunk in drafts[0][:1] if chunk.entropy <= self.entropy]


if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "google-t5/t5-small"
    translator = Translator.from_pretrained(model, target_lang="fr", max_target_tokens=40)
    english, french = sample_sentences("en"), sample_sentences("fr")
    print(trace(translator, english[0], policy=Wary(max_lag=5)))
    print(evaluate(translator, english, french, policy=Wary(max_lag=5)))
