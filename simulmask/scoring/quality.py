"""Quality metrics, from sacrebleu."""

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from simulmask.errors import InputError
from simulmask.text.languages import Language

QUALITY_METRICS = ("BLEU", "chrF", "chrF++")


def quality_metrics(target: Language | None) -> dict[str, Metric]:
    """BLEU takes sacrebleu's own tokeniser for the target language."""
    code = target.base_code if target else ""
    try:
        bleu = BLEU(trg_lang=code, force=True)
    except RuntimeError as error:
        raise InputError(f"BLEU for {code} needs: pip install 'sacrebleu[{code}]'") from error
    return dict(zip(QUALITY_METRICS, (bleu, CHRF(), CHRF(word_order=2)), strict=True))
