"""Quality metrics, from sacrebleu."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric as Sacre

from simulmask.errors import InputError
from simulmask.scoring.metrics import Metric, Output
from simulmask.scoring.statistics import Array, Statistic, Sums
from simulmask.text.languages import Language
from simulmask.text.units import Unit

QUALITY_METRICS = ("BLEU", "chrF", "chrF++")
_BLOCK = 256  # sentences; sacrebleu holds every n-gram of the references that it is given


def quality_metrics(target: Language | None) -> dict[str, Sacre]:
    """BLEU takes sacrebleu's own tokeniser for the language, or characters if it needs one."""
    code = target.base_code if target else ""
    lacks_words = target and target.unit is Unit.CHARACTER and code not in ("zh", "ja")
    try:
        bleu = BLEU(trg_lang=code, tokenize="char" if lacks_words else None, force=True)
    except RuntimeError as error:
        raise InputError(f"BLEU for {code} needs: pip install 'sacrebleu[{code}]'") from error
    return dict(zip(QUALITY_METRICS, (bleu, CHRF(), CHRF(word_order=2)), strict=True))


class Quality(Metric):
    """One of `QUALITY_METRICS`. A line is tokenised for its own target language."""

    def __init__(self, name: str) -> None:
        self.name = name

    def statistic(self, outputs: Sequence[Output]) -> Statistic:
        counts = {len(output.references) or 1 for output in outputs}
        rows: dict[int, list[int]] = {}
        signatures: dict[str, None] = {}
        for code in dict.fromkeys(output.target_lang for output in outputs):
            metric = quality_metrics(Language.from_code(code) if code else None)[self.name]
            lines = [n for n, output in enumerate(outputs) if output.target_lang == code]
            rows.update(zip(lines, _rows(metric, [outputs[n] for n in lines]), strict=True))
            metric.num_refs = min(counts) if len(counts) == 1 else -1  # over all blocks
            signatures[str(metric.get_signature())] = None
        self.signature = " and ".join(signatures)
        for_sentences = copy(metric)
        if isinstance(for_sentences, BLEU):
            for_sentences.effective_order = True  # as in sacrebleu's sentence_bleu
        table = np.array([rows[line] for line in range(len(outputs))], np.float64)
        return Sums(table, partial(_score, metric), partial(_score, for_sentences))


def _rows(metric: Sacre, outputs: Sequence[Output]) -> Iterator[list[int]]:
    """The per-sentence statistics that sacrebleu's own significance tests use."""
    for start in range(0, len(outputs), _BLOCK):
        block = outputs[start : start + _BLOCK]
        references: Any = list(zip_longest(*(output.references or [""] for output in block)))
        predictions = [output.prediction for output in block]
        yield from metric._extract_corpus_statistics(predictions, references)


def _score(metric: Sacre, sums: Array) -> float:
    return float(metric._compute_score_from_stats(sums.astype(int).tolist()).score)
