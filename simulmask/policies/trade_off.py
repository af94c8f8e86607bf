"""The setting of a policy that trades lag against quality."""

from typing import NamedTuple

import numpy as np

_STEPS = 100


class TradeOff(NamedTuple):
    """A setting, its values of least and of most lag, and the scale between those."""

    setting: str
    quickest: float
    slowest: float
    scale: str = "whole"  # or linear, or log

    def values(self, present: float | None) -> list[float]:
        """Those that may be tried, quickest first. `present` is among them, if it is in range."""
        ends = self.quickest, self.slowest
        spaced = (np.geomspace if self.scale == "log" else np.linspace)(*ends, _STEPS + 1).tolist()
        values = {*ends, *(float(f"{value:.3g}") for value in spaced)}
        if present is not None:
            values.add(present)
        kind = round if self.scale == "whole" else float
        within = {kind(value) for value in values if min(ends) <= value <= max(ends)}
        return sorted(within, reverse=self.quickest > self.slowest)
