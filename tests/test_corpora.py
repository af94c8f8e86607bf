"""Every kind of corpus gives the same sentences."""

import gzip
import json
from pathlib import Path

import pytest

from simulmask import InputError
from simulmask.data import files
from simulmask.data.options import DataOptions
from simulmask.text.languages import Language

SOURCES = ['"Yes," he said; twice.', "=1+1", "1.50"]
REFERENCES = ["« Oui », dit-il ; deux fois.", "NA", "1,50"]
QUOTED = '"""Yes,"" he said; twice."'
PAIRS = list(zip(SOURCES, REFERENCES, strict=True))
RAW = "".join(f"{source}\t{reference}\n" for source, reference in PAIRS)
CSV = f'{QUOTED},"{REFERENCES[0]}"\n=1+1,NA\n1.50,"1,50"\n'


def json_lines(shape):
    return "".join(json.dumps(shape(*pair)) + "\n" for pair in PAIRS)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name=None, text=None, **options):
        if text is not None:
            pack = gzip.compress if name.endswith(".gz") else bytes
            Path(name).write_bytes(pack(text.encode()))
        languages = Language.from_code("en"), Language.from_code("fr")
        return DataOptions(source=name, **options).read(lambda: languages)

    return read


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.tsv", f"source\treference\n{RAW}", {}),
        ("a.TSV.gz", f"\ufeffEN\tFrench\n{RAW}".replace("\n", "\r\n"), {}),
        ("a.tsv", f"src\ttgt\n{RAW}".replace(SOURCES[0], QUOTED), {}),
        ("a.txt", RAW, {"source_column": "1", "reference_column": 2}),
        (
            "a.txt",
            f"Phrase\tVersion\n{RAW}",
            {"source_column": "phrase", "reference_column": "version"},
        ),
        ("a.tsv", f"```tsv\nen\tfr\n{RAW}```\n", {}),
        ("a.csv", f"Source Text,Target_text\n{CSV}", {}),
        ("a.csv", f"Test set, second draft\n,\n\n source , target ,\n\n{CSV},\n", {}),
        ("a.csv", f"Source\n\nen,fr\n{CSV}", {}),
        ("a.csv", f"en,fr\n{CSV}".replace("he said", "he\nsaid"), {}),
        ("a.csv", f'sep=;\nid;fr;en\n1;"{REFERENCES[0]}";{QUOTED}\n2;NA;=1+1\n3;1,50;1.50', {}),
        ("a.jsonl", json_lines(lambda en, fr: {"Source": en, "target": fr}) + "\n", {}),
        ("a.jsonl", json_lines(lambda en, fr: {"en": en, "fr": fr}).replace('"1.50"', "1.50"), {}),
        (
            "a.jsonl.gz",
            json_lines(lambda en, fr: {"id": 1, "translation": {"fr": fr, "en": en}}),
            {},
        ),
        ("a.json", json.dumps([{"en": en, "fr": fr} for en, fr in PAIRS], indent=2), {}),
        ("a", json_lines(lambda en, fr: {"src": en, "refs": [fr]}), {"format": "json"}),
    ],
)
def test_tables_and_json_as_people_save_them(read, name, text, options):
    corpus = read(name, text, **options)
    assert (corpus.sources, corpus.references) == (SOURCES, REFERENCES)
    assert not corpus.more_references


def test_several_references(read):
    Path("one").write_text("x\ny\n")
    Path("two.gz").write_bytes(gzip.compress(b"z\r\nw"))
    corpora = [
        read("source.gz", "a\nb\n", reference=["one", "two.gz"]),
        read("a.csv", "source,ref1,ref2\na,x,z\nb,y,w"),
        read("a.csv", "en,q,p\na,z,x\nb,w,y", reference_column=["p", "q"]),
        read("a.jsonl", '{"en":"a","references":["x","z"]}\n{"en":"b","references":["y","w"]}'),
    ]
    assert (corpora[0].references, corpora[0].more_references) == (["x", "y"], [["z", "w"]])
    assert len({corpus.digest() for corpus in corpora}) == 1


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.tsv", f"{RAW}{RAW}Text\tTexte\n{RAW}", {}, "has no column called"),
        ("a.tsv", RAW, {}, "or to 1 and 2 if it has none"),
        ("a.csv", "en,fr\nYes, sir,Oui\n", {}, "line 2: 3 cells under 2"),
        ("a.csv", 'en,fr\na,b\n"Yes,Oui\nc,d\n', {}, "line 3: a quotation mark"),
        ("a.csv", "en,de\na,b\n", {}, "'en', 'de': set data.reference_column"),
        ("a.csv", "en,fr\na,b\n", {"reference_column": "fra"}, "set data.reference_column"),
        ("a.csv", "en,fr,fr\na,b,c\n", {}, "two columns called 'fr'"),
        ("a.csv", "en,fr\n", {}, "holds no text"),
        ("a.jsonl", '{"en":"a"}\n\n{"en":', {}, "line 3: not a whole JSON object"),
        ("a.jsonl", '{"en":"a","fr":"b"}\n{"en":"c"}', {}, "line 2: there is no 'fr'"),
        ("a.jsonl", '{"en":[{"a":1}]}', {}, "'en' is not text"),
        ("a.jsonl", '{"q":"a"}', {}, "set data.source_column"),
    ],
)
def test_what_is_unclear_is_named(read, name, text, options, message):
    with pytest.raises(InputError, match=message):
        read(name, text, **options)


def test_errors_give_the_line_in_the_file(read):
    corpus = read("a.csv", "Title\n\nen,fr\na,b\n\nc,\n")
    assert (corpus.label(1), corpus.half_empty_lines()) == ("line 6 of a.csv", [6])


def test_a_cut_or_huge_gzip_file_is_refused(read, monkeypatch):
    Path("cut.gz").write_bytes(gzip.compress(b"a\n" * 100)[:-9])
    with pytest.raises(InputError, match="not a whole gzip file"):
        read("cut.gz")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="over the limit"):
        read("big.gz", "a\n" * (1 << 20))


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = datasets.Dataset.from_list([{"translation": {"en": en, "fr": fr}} for en, fr in PAIRS])
    datasets.DatasetDict(train=rows.take(2), test=rows).save_to_disk(tmp_path / "saved")
    rows.to_parquet(tmp_path / "files" / "test.parquet")


@pytest.mark.parametrize("folder", ["saved", "files"])
def test_hugging_face_datasets(read, dataset, folder):
    corpus = read(dataset=folder)
    assert (corpus.sources, corpus.references) == (SOURCES, REFERENCES)
    assert read(dataset=folder, limit=1).sources == SOURCES[:1]
    with pytest.raises(InputError, match="split"):
        read(dataset=folder, split="dev")


def test_only_the_split_that_is_asked_for_is_read(read, dataset, tmp_path):
    (tmp_path / "files/train.parquet").write_bytes((tmp_path / "files/test.parquet").read_bytes())
    (tmp_path / "files/validation.parquet").write_text("damaged")
    assert read(dataset="files").sources == SOURCES
    assert not list(tmp_path.glob("cache/**/*.arrow"))


def test_training_takes_a_dataset_and_its_splits(simulmask, llama_folder, dataset):
    outcome = simulmask(
        *("train", f"model.name={llama_folder}", "target_lang=fr", "output_dir=ck"),
        *("data.dataset=saved", "data.validation_split=test", "train.max_steps=1", "batch_size=2"),
    )
    assert "saved (train): 2 pairs used" in outcome.out
    assert "saved (test): 3 pairs used" in outcome.out


def test_sacrebleus_test_sets_come_from_its_own_cache(read, tmp_path, monkeypatch):
    from sacrebleu.dataset import DATASETS

    test_set = DATASETS["wmt14"]
    monkeypatch.setattr(test_set, "_outdir", str(tmp_path))
    monkeypatch.setattr(test_set, "maybe_download", lambda: None)
    monkeypatch.setattr(test_set, "fieldnames", lambda pair: ["src", "ref"])
    for field, lines in [("src", SOURCES), ("ref", REFERENCES)]:
        (tmp_path / f"wmt14.en-fr.{field}").write_text("\n".join(lines), encoding="utf-8")
    corpus = read(test_set="WMT14")
    assert (corpus.name, corpus.sources, corpus.references) == ("wmt14 en-fr", SOURCES, REFERENCES)
