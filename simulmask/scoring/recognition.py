"""A recogniser's own word errors and lag, where a run knows what was said."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from simulmask.errors import require_extra
from simulmask.scoring.cutters import Cut
from simulmask.scoring.instances import Instance, Recognition
from simulmask.scoring.latency import DOCUMENT_METRICS, LATENCY_METRICS
from simulmask.scoring.resegmentation import cut_documents
from simulmask.text.languages import Language
from simulmask.text.units import Unit


def recogniser_totals(
    instances: Sequence[Instance], language: Language | None, cut: Cut
) -> dict[str, float | None]:
    """What was heard is scored as if it were a translation, and what was said its reference."""
    heard = [_as_output(line, line.recognition) for line in instances if line.recognition]
    if not heard:
        return {}
    unit = language.unit if language else Unit.WORD
    totals: dict[str, float | None] = {"recogniser_WER": _error_rate(heard, unit)}
    if all(segment["span"] for line in heard for segment in line.segments or ()):
        name = "LongYAAL" if any(line.segments for line in heard) else "LAAL"
        formula = (LATENCY_METRICS | DOCUMENT_METRICS)[name]
        documents, _ = cut_documents(heard, [unit] * len(heard), language, cut)
        traces = (trace for one in documents for trace in one.traces(one.whole.trace(unit), None))
        lags = [lag for trace in traces if trace and (lag := formula(trace)) is not None]
        totals[f"recogniser_{name}"] = fmean(lags) if lags else None
    return totals


def _as_output(line: Instance, own: Recognition) -> Instance:
    return replace(
        line,
        reference=own["said"],
        more_references=None,
        segments=own["segments"],
        prediction=own["heard"],
        delays=own["delays"],
    )


def _error_rate(lines: Sequence[Instance], unit: Unit) -> float:
    """In percent, without case and punctuation. Scripts without spaces count characters."""
    require_extra("speech", "jiwer")
    import jiwer

    def bare(text: str) -> str:
        words = jiwer.RemovePunctuation()(text.casefold().replace("-", " ")).split()
        return " ".join(words if unit is Unit.WORD else "".join(words))

    said, heard = [line.reference or "" for line in lines], [line.prediction for line in lines]
    return 100 * jiwer.wer(list(map(bare, said)), list(map(bare, heard)))
