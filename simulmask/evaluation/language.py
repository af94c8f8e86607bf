"""The language of a corpus for which none was named."""

from collections.abc import Collection
from pathlib import Path

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.doubts import check_sides
from simulmask.runs.folder import RunFolder
from simulmask.text.identification import another_language
from simulmask.text.languages import Language
from simulmask.warning import Doubt


def language_found_in(
    corpus: Corpus,
    pair: tuple[Language, Language],
    accept: Collection[str],
    resumed: str | Path | None,
) -> Language | None:
    """If it is clearly not the first of `pair`. A run that began with that one goes on with it."""
    assumed, target = pair
    if corpus.is_speech or {Doubt.SWAPPED, Doubt.IDENTICAL} & {*accept}:
        return None
    if began_in(assumed, resumed):
        return None
    rows = zip(corpus.sources, corpus.languages or [("", "")] * len(corpus.sources), strict=True)
    found = another_language((text for text, (own, _) in rows if not own), assumed)
    if found and found.base_code == target.base_code:
        check_sides(corpus, assumed, target, accept)  # which can name the likelier cause
    return found


def began_in(language: Language, run: str | Path | None) -> bool:
    record = RunFolder(Path(run).expanduser()).record() if run else {}
    return bool(record.get("source_lang") == language.code)
