"""Quality metrics, from sacrebleu."""

from collections.abc import Sequence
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


def quality_statistic(metric: Metric, instances: Sequence[Instance]) -> Statistic:
    """Through the per-sentence statistics that sacrebleu's own significance tests use."""
    blocks = []
    for start in range(0, len(instances), _BLOCK):
        block = instances[start : start + _BLOCK]
        references: Any = list(zip_longest(*(one.references or [""] for one in block)))
        predictions = [one.prediction for one in block]
        blocks.append(np.array(metric._extract_corpus_statistics(predictions, references)))
    counts = {len(one.references) or 1 for one in instances}
    metric.num_refs = counts.pop() if len(counts) == 1 else -1  # for the signature, of all blocks
    for_sentences = copy(metric)
    if isinstance(for_sentences, BLEU):
        for_sentences.effective_order = True  # as in sacrebleu's sentence_bleu
    rows = np.concatenate(blocks, dtype=np.float64)
    return Statistic(rows, partial(_score, metric), partial(_score, for_sentences))


def _score(metric: Metric, sums: Array) -> float:
    return float(metric._compute_score_from_stats(sums.astype(int).tolist()).score)
