"""What the commands print."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulmask.scoring.scores import Scores

_TOTALS = {
    "sentences": "sentences",
    "empty_outputs": "empty outputs",
    "capped_outputs": "outputs cut off by the length cap",
    "unwritable_tokens": "tokens without text, not written",
    "computed_tokens_per_sentence": "tokens computed per sentence",
    "words_per_second": "{unit}s per second",
}


def warn(message: str) -> None:
    print(f"simulmask: {message}", file=sys.stderr, flush=True)


def print_scores(scores: "Scores") -> None:
    print()
    for name, value in scores.metrics.items():
        left_out = scores.left_out.get(name)
        note = (
            scores.null_reasons.get(name)
            or scores.signatures.get(name)
            or (f"{left_out} sentence(s) left out" if left_out else "")
        )
        print(f"  {name:<7}{'-' if value is None else f'{value:.2f}':>8}   {note}".rstrip())
    print()
    for key, label in _TOTALS.items():
        if total := scores.totals[key]:
            print(f"  {round(total, 1):>15,}   {label.format(unit=scores.latency_unit)}")
    print()
