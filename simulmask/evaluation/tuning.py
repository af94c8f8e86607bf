"""Evaluations at several values of a setting, to find the best within a budget of lag."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from simulmask.config.tuning import TuneOptions
from simulmask.corpora.corpus import Texts
from simulmask.errors import InputError
from simulmask.evaluation import bracketing
from simulmask.evaluation.run import evaluate, new_run_folder
from simulmask.nested import flatten
from simulmask.policies import WaitK
from simulmask.runs.run import Run
from simulmask.scoring.metrics import as_metrics, name_of
from simulmask.translator import Translator


@dataclass
class Tuning:
    """What `tune` has tried.

    Attributes:
        setting: the one that was varied, such as `policy.k`.
        runs: by its value, in the order in which they were made.
        value: that of the best run within the budget.
    """

    options: TuneOptions = field(repr=False)
    setting: str
    runs: dict[float, Run] = field(default_factory=dict)
    value: float | None = None

    def search(
        self, values: Sequence[float], first: float | None, run: Callable[[float, str], Run]
    ) -> None:
        """`run` takes a value, and the name of the folder for it."""
        tried: dict[int, bracketing.Outcome] = {}
        place: int | None = values.index(first) if first in values else len(values) // 2
        while place is not None and len(tried) < self.options.trials:
            value = values[place]
            self.runs[value] = run(value, f"{self.setting}={value}")
            tried[place] = self.outcome(value)
            place = bracketing.next_place(tried, len(values))

    def outcome(self, value: float) -> bracketing.Outcome:
        scores, budget, quality = self.runs[value].scores, self.options.budget, self.options.quality
        for name in (*budget, quality):
            # A lag that leaves out every sentence, as YAAL may, is only beyond the budget.
            if scores.get(name) is None and not scores.left_out.get(name):
                reason = scores.null_reasons.get(name, "this kind of data has none")
                raise InputError(f"{self.runs[value].path} has no {name}: {reason}")
        load = max(inf if scores[name] is None else scores[name] / budget[name] for name in budget)
        sign = 1 if scores.higher_is_better[quality] else -1
        return bracketing.Outcome(load, sign * scores[quality])

    def choose(self) -> float:
        """Sets `value`, and gives it."""
        values = list(self.runs)
        value = values[bracketing.best(dict(enumerate(map(self.outcome, values))))]
        if not self.outcome(value).fits:
            raise InputError(
                f"no {self.setting} that was tried meets the budget; "
                f"the nearest is {value}, with {self.describe(value)}"
            )
        self.value = value
        return value

    def describe(self, value: float) -> str:
        scores, budget = self.runs[value].scores, self.options.budget
        lags = (f"{name} {self.figure(value, name)} of {budget[name]:g}" for name in budget)
        return f"{self.options.quality} {scores[self.options.quality]:.2f} at {', '.join(lags)}"

    def figure(self, value: float, metric: str) -> str:
        score = self.runs[value].scores[metric]
        return "-" if score is None else f"{score:.2f}"


def tune(
    translator: Translator,
    sources: Texts,
    references: Texts | Sequence[Sequence[str]] | None = None,
    *,
    output_dir: str | Path | None = None,
    **settings: Any,
) -> Tuning:
    """Find a policy's setting of best quality within a budget of lag, as `simulmask tune` does.

    It gives the `setting`, its best `value`, and the `runs` by value.

    Args:
        output_dir: it gets a run folder for each trial.
        **settings: those of `evaluate`; and the command's `budget`, which is a mapping, `quality`,
            `between`, `scale`, `trials` and `vary`, which here takes only a policy's settings.

    Example:
        >>> texts = ["The house is very small."], ["Das Haus ist sehr klein."]
        >>> tuned = tune(translator, *texts, budget={"LAAL": 1.5}, output_dir=folder / "tuned")
        >>> tuned.setting, tuned.value
        ('policy.k', 1)
    """
    options = TuneOptions(**TuneOptions.take_from(settings))
    options.check_metrics(list(map(name_of, as_metrics(settings.get("metrics") or ()))))
    policy = settings.pop("policy", None) or translator.settings.policy or WaitK()
    names = inspect.signature(type(policy)).parameters
    if missing := [name for name in names if not hasattr(policy, name)]:
        raise InputError(f"to be varied, a policy must keep its argument {missing[0]} by that name")
    arguments = {name: getattr(policy, name) for name in names}
    key, values, first = options.candidates(policy, flatten({"policy": arguments}))
    folder = Path(output_dir or new_run_folder())

    def run(value: float, name: str) -> Run:
        varied = type(policy)(**arguments | {key.removeprefix("policy."): value})
        return evaluate(
            translator, sources, references, policy=varied, output_dir=folder / name, **settings
        )

    (tuning := Tuning(options, key)).search(values, first, run)
    tuning.choose()
    return tuning
