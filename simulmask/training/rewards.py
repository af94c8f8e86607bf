"""The built-in reward. One of your own is any function of an `Output`."""

from collections.abc import Callable
from dataclasses import dataclass

from sacrebleu import sentence_chrf

from simulmask.declaring import Checked, setting
from simulmask.scoring.latency import Timeline, length_adaptive_average_lagging
from simulmask.scoring.metrics import Output
from simulmask.text.units import count_units

Reward = Callable[[Output], float]


@dataclass(frozen=True)
class QualityLessLag(Checked):
    """The reward of a sentence's chrF, less `cost` for each word of LAAL beyond `budget`.

    Lag within the budget is free, so nothing is gained by rushing out a bad translation.
    """

    budget: float = setting(3.0, least=0)
    cost: float = setting(5.0, least=0)

    def __call__(self, output: Output) -> float:
        delays = output.delays or [output.source_length]
        length = count_units(output.reference, output.unit)
        lag = length_adaptive_average_lagging(Timeline(delays, output.source_length, length))
        quality = sentence_chrf(output.prediction, [*output.references]).score
        return float(quality - self.cost * max(lag - self.budget, 0))
