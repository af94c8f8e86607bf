"""Quality metrics, from sacrebleu."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from simulmask.errors import InputError
from simulmask.scoring.instances import Instance
from simulmask.scoring.statistics import Array, Statistic
from simulmask.text.languages import Language
from simulmask.text.units import Unit

QUALITY_METRICS = ("BLEU", "chrF", "chrF++")
_BLOCK = 256  # sentences; sacrebleu holds every n-gram of the references that it is given


def quality_metrics(target: Language | None) -> dict[str, Metric]:
    """BLEU takes sacrebleu's own tokeniser for the language, or characters if it needs one."""
    code = target.base_code if target else ""
    lacks_words = target and target.unit is Unit.CHARACTER and code not in ("zh", "ja")
    try:
        bleu = BLEU(trg_lang=code, tokenize="char" if lacks_words else None, force=True)
    except RuntimeError as error:
        raise InputError(f"BLEU for {code} needs: pip install 'sacrebleu[{code}]'") from error
    return dict(zip(QUALITY_METRICS, (bleu, CHRF(), CHRF(word_order=2)), strict=True))


def quality_statistics(
    instances: Sequence[Instance], targets: Sequence[Language | None]
) -> Iterator[tuple[str, Statistic, str]]:
    """Each metric's name, statistic and signature. A line is tokenised for its own target."""
    metrics = {target: quality_metrics(target) for target in dict.fromkeys(targets)}
    counts = {len(one.references) or 1 for one in instances}
    for name in QUALITY_METRICS:
        rows: dict[int, list[int]] = {}
        signatures: dict[str, None] = {}
        for target, own in metrics.items():
            metric, lines = own[name], [n for n, one in enumerate(targets) if one == target]
            rows.update(zip(lines, _rows(metric, [instances[n] for n in lines]), strict=True))
            metric.num_refs = min(counts) if len(counts) == 1 else -1  # over all blocks
            signatures[str(metric.get_signature())] = None
        for_sentences = copy(metric)
        if isinstance(for_sentences, BLEU):
            for_sentences.effective_order = True  # as in sacrebleu's sentence_bleu
        table = np.array([rows[line] for line in range(len(instances))], np.float64)
        statistic = Statistic(table, partial(_score, metric), partial(_score, for_sentences))
        yield name, statistic, " and ".join(signatures)


def _rows(metric: Metric, instances: Sequence[Instance]) -> Iterator[list[int]]:
    """The per-sentence statistics that sacrebleu's own significance tests use."""
    for start in range(0, len(instances), _BLOCK):
        block = instances[start : start + _BLOCK]
        references: Any = list(zip_longest(*(one.references or [""] for one in block)))
        yield from metric._extract_corpus_statistics([one.prediction for one in block], references)


def _score(metric: Metric, sums: Array) -> float:
    return float(metric._compute_score_from_stats(sums.astype(int).tolist()).score)
