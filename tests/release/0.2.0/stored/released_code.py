from itertools import pairwise
from pathlib import Path

from torch.nn.functional import cross_entropy

from simulmask import Loss, Metric, metric


@metric(higher_is_better=False)
def longest_silence(output):
    return max(after - before for before, after in pairwise([0, *output.delays]))


class Variety(Metric):
    def corpus(self, outputs):
        return len({word for output in outputs for word in output.words})


class Interruptible(Loss):
    def __call__(self, batch):
        if Path("interrupt").exists() and Path("v2/unfinished/checkpoint-2").exists():
            raise KeyboardInterrupt
        return cross_entropy(batch.logits, batch.labels, reduction="none")
