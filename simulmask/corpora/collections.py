"""Corpora that a library fetches by name."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from simulmask.corpora.corpus import Corpus, read_lines
from simulmask.corpora.records import Columns, from_records
from simulmask.errors import InputError, first_line, require_extra
from simulmask.text.languages import Language
from simulmask.warning import warn


def read_dataset(
    name: str, subset: str | None, split: str, columns: Columns, limit: int | None
) -> Corpus:
    """A Hugging Face dataset: a hub id, a folder of data files, or a folder that it saved."""
    require_extra("datasets", "datasets")
    import datasets

    datasets.disable_progress_bars()
    path = Path(name).expanduser()
    own = str(path) if path.exists() else name
    try:
        if any((path / file).exists() for file in ("dataset_dict.json", "state.json")):
            rows = datasets.load_from_disk(path)
        elif not split.replace(".", "_").isidentifier():  # a slice or a sum, such as train[:10%]
            warn(f"data.split={split} has all of {name} fetched and built")
            rows = datasets.load_dataset(own, subset, split=split)
        else:  # streamed, or every split would be fetched and built first
            rows = datasets.load_dataset(own, subset, streaming=True)
        if isinstance(rows, dict):
            if split not in rows:
                raise InputError(f"{name} has no split {split!r}: use {', '.join(rows)}")
            rows = rows[split]
        return from_records(enumerate(islice(rows, limit), start=1), columns, f"{name} ({split})")
    except InputError:
        raise
    except Exception as error:  # the hub, Arrow and each builder have their own kinds
        raise InputError(f"cannot load dataset {name!r}: {first_line(error)}") from error


def read_test_set(name: str, source: Language, target: Language) -> Corpus:
    """One of sacrebleu's, with all its references. It downloads into $SACREBLEU or ~/.sacrebleu."""
    from sacrebleu.dataset import DATASETS

    name = next((known for known in DATASETS if known.lower() == name.lower()), name)
    if name not in DATASETS:
        raise InputError(f"sacrebleu has no test set {name!r}: 'sacrebleu --list' shows them")
    test_set = DATASETS[name]
    pairs = f"{source.code}-{target.code}", f"{source.base_code}-{target.base_code}"
    if not (pair := next(filter(test_set.langpairs.__contains__, pairs), None)):
        raise InputError(f"{name} has no {pairs[0]}, only {', '.join(test_set.langpairs)}")
    try:
        sources, references = test_set.get_source_file(pair), test_set.get_reference_files(pair)
    except OSError as error:
        raise InputError(f"cannot download {name}: {first_line(error)}") from error
    corpus = Corpus(sources, read_lines(sources))
    corpus = corpus.with_references(map(corpus.aligned_lines, references))
    return replace(corpus, name=f"{name} {pair}")
