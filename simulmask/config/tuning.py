"""The settings of `tune`, beyond those of an evaluation."""

from collections.abc import Collection, Mapping
from typing import Any

from simulmask.declaring import Config, check, setting
from simulmask.errors import InputError
from simulmask.policies import Policy
from simulmask.policies.trade_off import TradeOff
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS
from simulmask.scoring.quality import QUALITY_METRICS
from simulmask.scoring.timing import TIMED_METRICS

LAGS = [*LATENCY_METRICS, *DOCUMENT_METRICS] + [
    name + suffix
    for suffix in ("_CA", "_ms", "_CA_ms")
    for name in (*TIMED_METRICS, *DOCUMENT_METRICS)
]


class TuneOptions(Config):
    budget: dict[str, Any] = setting(dict, "the most lag, by one metric or several: budget.LAAL=3")
    quality: str = setting("BLEU", "the metric to make best")
    vary: str | None = setting(None, "the setting to tune; null: the policy's main one")
    between: list[float] | None = setting(None, "that setting's range, from least to most lag")
    scale: str | None = setting(None, "how the range is searched", among=("whole", "linear", "log"))
    trials: int = setting(8, "the most runs", least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["budget"] = {
            name: check(f"budget.{name}", limit, float, above=0)
            for name, limit in self.budget.items()
            if limit is not None
        }
        if self.between is not None and not len(self.between) == len({*self.between}) == 2:
            raise InputError("between takes two different numbers, such as [1,9]")

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Hydra takes only keys that it has seen."""
        return super().defaults() | {"budget": dict.fromkeys(LAGS)}

    def check_metrics(self, more: Collection[str]) -> None:
        """`more` are those that are measured beside the usual ones."""
        if not self.budget:
            raise InputError("give the most lag that you accept, such as budget.LAAL=3")
        if unknown := self.budget.keys() - {*LAGS, *more}:
            raise InputError(f"a budget takes a latency metric, such as LAAL; not {min(unknown)!r}")
        if self.quality not in (known := [*QUALITY_METRICS, *more]):
            raise InputError(f"quality must be one of {', '.join(known)}; not {self.quality!r}")

    def candidates(
        self, policy: Policy, settings: Mapping[str, Any]
    ) -> tuple[str, list[float], float | None]:
        """The setting to vary, its values from least to most lag, and its present one.

        `settings` are all that may be varied, by names such as `policy.k`.
        """
        usual = policy.trade_off
        if not (key := self.vary or (usual and f"policy.{usual.setting}")):
            raise InputError(
                f"{type(policy).__name__} names no setting that trades lag against quality: "
                "if it has one, add vary=policy.NAME between=[LEAST,MOST]"
            )
        present = settings.get(key, "")
        if isinstance(present, bool) or not isinstance(present, int | float | None):
            raise InputError(f"vary takes a numeric setting of the system, not {key!r}")
        if not (usual and key == f"policy.{usual.setting}"):
            if not self.between:
                raise InputError(f"vary={key} needs its range, as between=[LEAST,MOST]")
            is_whole = not isinstance(present, float) and all(map(float.is_integer, self.between))
            usual = TradeOff(key, 0, 0, "whole" if is_whole else "linear")
        quickest, slowest = self.between or (usual.quickest, usual.slowest)
        scale = self.scale or usual.scale
        if scale == "log" and min(quickest, slowest) <= 0:
            raise InputError("a log scale needs a range above 0: change between, or scale")
        if scale == "whole" and (quickest % 1 or slowest % 1):
            raise InputError(f"{key} is varied by whole numbers: change between, or scale")
        return key, TradeOff(key, quickest, slowest, scale).values(present), present
