"""The standing text of each talk in a corpus."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from simulmask.corpora.corpus import Corpus
from simulmask.corpora.documents import filled_ids
from simulmask.errors import InputError
from simulmask.files import RECORDING_SUFFIXES, suffix_of
from simulmask.models.setup import Setup
from simulmask.talks.about import check_about, read_about


def with_abouts(corpus: Corpus, setup: Setup, typed: str | None, file: str | None) -> Corpus:
    """`file` is one for all talks, or a folder with NAME.txt for each."""
    check_about(typed or "", setup)
    count = len(corpus.sources)
    if not file:
        return replace(corpus, abouts=[typed] * count) if typed else corpus
    path, read = Path(file).expanduser(), cache(lambda own: read_about(own, setup, typed))
    if not path.is_dir():
        return replace(corpus, abouts=[read(path)] * count)
    return replace(corpus, abouts=[read(path / f"{name}.txt") for name in _talk_names(corpus)])


def _talk_names(corpus: Corpus) -> list[str]:
    if corpus.is_speech:
        return [Path(path).stem for path in corpus.sources]
    if corpus.passages:
        return [Path(corpus.name).stem]
    ids = filled_ids(corpus.docids or [""])
    names = [Path(name).stem if suffix_of(name) in RECORDING_SUFFIXES else name for name in ids]
    for index, name in enumerate(names):
        if not name:
            raise InputError(
                f"about_file is a folder, but {corpus.label(index)} is in no named document: "
                "add data.docids, or give one file"
            )
        if Path(name).name != name:
            raise InputError(f"about_file is a folder, but no file can be named {name!r}")
    return names
