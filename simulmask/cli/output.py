"""What the commands print."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulmask.scoring.scores import Scores

_TOTALS = {
    "sentences": "sentences",
    "documents": "documents",
    "empty_outputs": "empty outputs",
    "capped_outputs": "outputs cut off by the length cap",
    "failed_outputs": "sentences that failed",
    "flagged_loop": "outputs flagged loop: they repeat themselves",
    "flagged_short": "outputs flagged short: far shorter than their source",
    "flagged_copy": "outputs flagged copy: mostly their source",
    "flagged_number": "outputs flagged number: they lose one",
    "unwritable_tokens": "tokens without text, not written",
    "computed_tokens_per_sentence": "tokens computed per sentence",
    "reencoded_tokens_per_sentence": "of them encoded again",
    "backtracked_tokens_per_sentence": "predictions thrown away per sentence",
    "words_per_second": "{unit}s per second",
    "ms_per_word_p50": "ms per {unit}, median, at {streams} stream(s)",
    "ms_per_word_p95": "ms per {unit}, 95th percentile",
}
_RECOGNISER = {
    "recogniser_WER": "% word errors of the recogniser",
    "recogniser_LongYAAL": "ms of lag of the recogniser, as LongYAAL",
    "recogniser_LAAL": "ms of lag of the recogniser, as LAAL",
}


def complain(message: str) -> None:
    print(f"simulmask: {message}", file=sys.stderr, flush=True)


def print_scores(scores: "Scores") -> None:
    print()
    intervals, width = scores.intervals, max(map(len, scores.metrics))
    for name, value in scores.metrics.items():
        left_out = scores.left_out.get(name)
        note = (
            scores.null_reasons.get(name)
            or scores.signatures.get(name)
            or (f"{left_out} sentence(s) left out" if left_out else "")
        )
        shown = "-" if value is None else f"{value:.2f}"
        interval = "[{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else ""
        print(f"  {name:<{width}}{shown:>9}  {interval:<18}  {note}".rstrip())
    for pair, metrics in scores.by_language().items():
        main = (name for name in ("BLEU", "chrF", "LAAL") if metrics.get(name) is not None)
        print(f"  {pair}: {', '.join(f'{name} {metrics[name]:.2f}' for name in main)}")
    print()
    for name in ("intervals", "latency", "timing", "segments", "decoding"):
        if name in scores.signatures:
            print(f"  {name:<11}{scores.signatures[name]}")
    print()
    unit = "character" if scores.latency_unit == "character" else "word"
    for key, label in _TOTALS.items():
        if total := scores.totals[key]:
            text = label.format(unit=unit, streams=scores.totals["streams"])
            print(f"  {round(total, 1):>15,}   {text}")
    for key, label in _RECOGNISER.items():
        if (total := scores.totals.get(key)) is not None:
            print(f"  {total:>15,.1f}   {label}")
    for name, acts in scores.protections.items():
        if acts:
            print(f"  {acts:>15,}   times the protection '{name}' acted")
    print()


def print_comparison(scores: "Scores", baseline: "Scores", p_values: dict[str, float]) -> None:
    print()
    width = max(map(len, scores.metrics))
    for name, p in p_values.items():
        print(f"  {name:<{width}}{scores[name] - baseline[name]:>+9.2f}   p = {p:.3f}")
    print()
