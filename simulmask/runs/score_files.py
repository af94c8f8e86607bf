"""A run's scores as files. COMET's and a user's metrics are read back: they are dear to repeat."""

import json
from collections.abc import Sequence
from math import isnan
from typing import Any

from simulmask.files import write_json, write_whole
from simulmask.hashing import digest
from simulmask.runs import older, own_metrics
from simulmask.runs.outputs import OutputFolder
from simulmask.runs.run import Run
from simulmask.runs.stored import stored_json
from simulmask.scoring.comet import Comet
from simulmask.scoring.metrics import Metric
from simulmask.scoring.statistics import Statistic

SCORES, TABLE, SENTENCES, COMET = "scores.json", "scores.tsv", "sentences.tsv", "comet.json"
SCORE_FILES = SCORES, TABLE, SENTENCES  # those that every evaluation leaves


def save_scores(
    run: Run, outputs: OutputFolder, metrics: Sequence[Metric], comet: Comet | None
) -> None:
    """Write the scores, and again after each further measuring, which may fail."""
    wants_comet = bool(comet and comet.model)
    names = [SCORES, SENTENCES, *[TABLE] * bool(run.record), *[COMET] * wants_comet]
    outputs.check([*names, *[own_metrics.FILE] * bool(metrics or run.own_metrics)])
    with outputs.locked():
        restore_scores(run, outputs)
        _write(run, outputs)
        if metrics:
            run.measure(metrics)
            _write(run, outputs)
        if comet and wants_comet:
            _measure_comet(run, outputs, comet)


def restore_scores(run: Run, outputs: OutputFolder) -> None:
    """Add the stored scores that were measured on these very outputs."""
    written = outputs.written()
    if COMET in written:
        with stored_json(outputs.path / COMET, None, "remove it, and score again") as stored:
            if stored["outputs"] == _text_digest(run) and older.comet_had_sources(stored, run):
                values = [value for value, _ in zip(stored["scores"], run.instances, strict=True)]
                run.scores.add("COMET", Statistic.mean_of(values), True, _comet_signature(stored))
    if own_metrics.FILE in written:
        names = own_metrics.restore(outputs.path / own_metrics.FILE, run.scores)
        run.own_metrics[:] = dict.fromkeys([*run.own_metrics, *names])


def _measure_comet(run: Run, outputs: OutputFolder, comet: Comet) -> None:
    sources = comet.sources(run.instances, is_speech=run.is_speech)
    stored: dict[str, Any] = {"model": comet.model, "outputs": _text_digest(run)}
    if comet.source or run.is_speech:
        stored["source"] = f"file-{digest(sources)}" if comet.source else "transcript"
    if run.scores.signatures.get("COMET") != _comet_signature(stored):
        stored["scores"] = comet.sentence_scores(run.instances, sources)
        with outputs.drafting() as draft:
            write_json(draft / COMET, stored)
        restore_scores(run, outputs)
        _write(run, outputs)


def _comet_signature(stored: dict[str, Any]) -> str:
    return "|".join(f"{key}:{stored[key]}" for key in ("model", "source") if key in stored)


def _text_digest(run: Run) -> str:
    return digest([run.pairing, *(line.prediction for line in run.instances)])


def _write(run: Run, outputs: OutputFolder) -> None:
    scores = run.scores
    columns = scores.per_sentence() | {"flags": list(map(",".join, scores.flags))}
    rows = zip((line.index for line in run.instances), *columns.values(), strict=True)
    with outputs.drafting() as draft:
        write_whole(draft / SENTENCES, map(_tsv_line, [["index", *columns], *rows]))
        write_json(draft / SCORES, scores.to_dict())
        if run.own_metrics:
            stored = own_metrics.record(scores, run.own_metrics)
            write_whole(draft / own_metrics.FILE, [json.dumps(stored)])
        if run.record:  # SimulEval has a table of this name
            table: list[list[Any]] = [list(scores.metrics), list(scores.metrics.values())]
            write_whole(draft / TABLE, map(_tsv_line, table))


def _tsv_line(cells: Sequence[Any]) -> str:
    return "\t".join(cell_text(cell, 3) for cell in cells) + "\n"


def cell_text(cell: object, digits: int) -> str:
    """Empty for one without a value."""
    if isinstance(cell, float):
        return "" if isnan(cell) else f"{cell:.{digits}f}"
    return "" if cell is None else str(cell)
