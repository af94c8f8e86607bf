"""Two metrics: a mean over sentences, and one of the whole corpus.

python own_metrics.py [MODEL]
simulmask eval metrics=[own_metrics.longest_silence,own_metrics.Variety]
"""

import sys
from itertools import pairwise

from simulmask import Metric, Translator, WaitK, evaluate, metric, sample_sentences


@metric(higher_is_better=False)
def longest_silence(output):
    """The most source words that go by without a word of output."""
    return max((after - before for before, after in pairwise([0, *output.delays])), default=None)


class Variety(Metric):
    """Distinct words in all the output, per hundred distinct words in the references."""

    def corpus(self, outputs):
        ours = {word for output in outputs for word in output.words}
        theirs = {word for output in outputs for word in output.reference.split()}
        return 100 * len(ours) / len(theirs)


if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "google-t5/t5-small"
    translator = Translator.from_pretrained(model, target_lang="fr", max_target_tokens=40)
    data, metrics = (sample_sentences("en"), sample_sentences("fr")), [longest_silence, Variety]
    early, late = (evaluate(translator, *data, policy=WaitK(k), metrics=metrics) for k in (1, 5))
    for name in ("longest_silence", "Variety"):
        one, other, p = early.scores[name], late.scores[name], late.p_values(early)[name]
        print(f"{name}: {one:.1f} at wait-1, {other:.1f} at wait-5, p = {p:.3f}")
