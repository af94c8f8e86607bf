"""Every kind of corpus gives the same sentences."""

import bz2
import gzip
import json
import lzma
import random
import re
import warnings
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape, unescape

import pytest

from simulmask import InputError, TimedWords, files
from simulmask.corpora.glossary import read_glossary
from simulmask.corpora.options import DataOptions
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.files import read_text
from simulmask.media.subtitles.reading import parse_cues
from simulmask.text.languages import Language
from tests.test_subtitles import ASS, SRT, VTT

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
            packer = {".gz": gzip, ".xz": lzma, ".bz2": bz2}.get(Path(name).suffix)
            data = text.encode() if isinstance(text, str) else text
            Path(name).write_bytes(packer.compress(data) if packer else data)
        languages = Language.from_code("en"), Language.from_code("fr")
        return DataOptions(source=name, **options).read(lambda: languages)

    return read


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.tsv", f"source\treference\n{RAW}", {}),
        ("a.TSV.gz", f"\ufeffEN\tFrench\n{RAW}".replace("\n", "\r\n"), {}),
        ("a.tsv", f"src\ttgt\n{RAW}".replace(SOURCES[0], QUOTED), {}),
        ("a.tsv.xz", f"Made:\tMonday\nsource\treference\n{RAW}", {}),
        ("a.txt.bz2", f"English\tFrench\n{RAW}", {}),
        ("a.txt", f"en,fr\n{CSV}", {}),
        ("a.txt", json_lines(lambda en, fr: {"en": en, "fr": fr, "source": "web"}), {}),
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


@pytest.mark.parametrize(
    ("rows", "sources"),
    [
        ('"Hi"\t"Salut"\nGo\tVa', ['"Hi"', "Go"]),
        ('a\t"Oui\nnon"\tb', ["a", 'non"']),
        ('"Hi, you"\tSalut\nGo\tVa', ["Hi, you", "Go"]),
        ('"Hi, you"\tSalut, toi', ['"Hi, you"']),
        ('"Hi\nyou"\tSalut', ["Hi you"]),
    ],
)
def test_quotation_marks_in_tsv_stay_unless_a_spreadsheet_put_them(read, rows, sources):
    assert read("a.tsv", f"en\tfr\n{rows}\n").sources == sources


def test_the_columns_taken_are_told(read, capsys):
    read("a.csv", "id,text,ref1,ref2\n1,a,b,c\n")
    assert "the source is 'text', and the reference 'ref1' and 'ref2'" in capsys.readouterr().err


def test_a_glossary_keeps_terms_that_look_like_a_header(tmp_path):
    (path := tmp_path / "terms").write_text("dog\tchien\nterm\ttranslation\nsun\tsoleil\n")
    assert len(read_glossary(path, *map(Language.from_code, ("en", "fr")))) == 3


ENGLISH, FRENCH = ["R&D is <5%.", "Yes.", "Go."], ["La R&D, <5 %.", "Oui.", "Va."]


def segments(texts, first=1):
    return "".join(f'<seg id="{n}"> {escape(one)} </seg>\n' for n, one in enumerate(texts, first))


def iwslt(kind, texts, order=1):
    talks = [
        f'<doc docid="{name}">\n<title>&amp;</title>\n<talkid>7</talkid>\n{segments(own)}</doc>\n'
        for name, own in {"a": texts[:2], "b": texts[2:]}.items()
    ]
    body = (
        f'<{kind} setid="x" srclang="english" trglang="french">\n{"".join(talks[::order])}</{kind}>'
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<mteval>\n{body}\n</mteval>\n'


def sgml(kind, texts):
    text = iwslt(kind, texts).partition("<mteval>")[2].replace("</mteval>", "")
    return unescape(text).replace('"', "").replace("doc ", "DOC ").replace("<seg", "<p><seg")


def wmt(*languages):
    def document(name, lines):
        parts = (
            f'<{tag} lang="{code}" translator="{by}"><p>{segments(texts[lines])}</p></{tag}>'
            for tag, code, by, texts in [("src", "en", "", ENGLISH), *languages]
        )
        return f'<doc id="{name}">{"".join(parts)}</doc>'

    documents = document("a", slice(2)) + document("b", slice(2, 3))
    return f'<dataset id="x"><collection>{documents}</collection></dataset>'


WMT = wmt(("ref", "de", "A", ENGLISH), ("ref", "fr", "A", FRENCH), ("hyp", "fr", "", ENGLISH))
TMX = "<tmx><header/><body>{}</body></tmx>".format(
    "".join(
        f'<tu><tuv xml:lang="FR-fr"><note>n</note><seg>{escape(fr)}</seg></tuv>\n<tuv lang="en-US">'
        f"<seg><bpt>&lt;b></bpt><hi>{escape(en)}</hi><ept>&lt;/b></ept></seg></tuv></tu>"
        for en, fr in zip(ENGLISH, FRENCH, strict=True)
    )
)
MARKUP = {
    "iwslt": ("en.xml", iwslt("srcset", ENGLISH), iwslt("refset", FRENCH, order=-1)),
    "bare": ("en.xml", unescape(iwslt("srcset", ENGLISH)), iwslt("srcset", FRENCH)),
    "sgml": ("en.sgm", sgml("srcset", ENGLISH), sgml("refset", FRENCH)),
    "plain": ("en", iwslt("srcset", ENGLISH), "\n".join(FRENCH)),
    "wmt": ("a.xml.xz", WMT, None),
    "tmx": ("a.TMX", TMX, None),
}
SAVINGS = {
    "clean": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": lambda text: re.sub(r"</?[a-z]+|\b(id|docid|lang)=", lambda m: m[0].upper(), text),
    "spaced": lambda text: "\n" + text.replace(">\n", ">\n\n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", MARKUP)
def test_test_sets_in_markup(read, kind, saving):
    name, source, reference = MARKUP[kind]
    if reference:
        text = reference if kind == "plain" else SAVINGS[saving](reference)
        Path("fr").write_bytes(text.encode())
    saved = SAVINGS[saving](source).replace("xml:LANG", "xml:lang")
    corpus = read(name, saved, reference=reference and "fr")
    assert (corpus.sources, corpus.references, corpus.more_references) == (ENGLISH, FRENCH, [])
    assert corpus.docids == (None if kind == "tmx" else ["a", "a", "b"])


def test_markup_with_several_references_another_encoding_or_a_gap(read):
    corpus = read("a.xml", wmt(("ref", "fr", "A", FRENCH), ("ref", "fr", "B", FRENCH[:2])))
    assert corpus.more_references == [[*FRENCH[:2], ""]]
    assert read("a.tmx", TMX.encode("utf-16")).references == FRENCH
    with pytest.warns(UserWarning, match="1 unit"):
        assert read("a.tmx", TMX.replace("FR-fr", "it", 1), accept="missing").sources == ENGLISH[1:]
    with pytest.raises(InputError, match="no French: set target_lang to de"):
        read("a.xml", wmt(("ref", "de", "A", FRENCH)))
    Path("fr.xml").write_text(iwslt("refset", FRENCH).replace('id="2"', 'id="3"'))
    with pytest.raises(InputError, match=r"has segment 2 of document a, but fr\.xml has not"):
        read("en.xml", iwslt("srcset", ENGLISH), reference="fr.xml")
    assert read("a", "<doc> is a tag\n", format="lines").sources == ["<doc> is a tag"]


def test_no_entity_reaches_the_disk(read):
    Path("own").write_text("private")
    Path("own.dtd").write_text('<!ENTITY a "private">')
    body = "<mteval><srcset><doc><seg>&a;</seg></doc></srcset></mteval>"
    assert read("a.xml", f'<!DOCTYPE mteval [<!ENTITY a "plain">]>{body}').sources == ["plain"]
    for doctype in ('[<!ENTITY a SYSTEM "own">]', 'SYSTEM "own.dtd"'):
        sources = []
        with suppress(InputError):
            sources = read("a.xml", f"<!DOCTYPE mteval {doctype}>{body}").sources
        assert "private" not in sources


def test_eval_takes_the_documents_of_markup(simulmask, small):
    Path("a.xml").write_text(WMT)
    assert (
        simulmask("eval", *small, "data.source=a.xml", "segment=auto", "output_dir=r").status == 0
    )
    scores = json.loads(Path("r/scores.json").read_text())
    assert (scores["documents"], scores["sentences"]) == (2, 3)


def damaged(text, chance):
    for _ in range(chance.randrange(1, 5)):
        start = chance.randrange(len(text) + 1)
        piece = text[chance.randrange(len(text) + 1) :][: chance.randrange(30)]
        new = chance.choice(["", piece, *'<>&"\t\n,:-/{[\\\x01é', "9" * 30, "&#0;", "<seg>", "-->"])
        text = text[:start] + new + text[start + chance.choice([0, 1, 9]) :]
    return text


@pytest.mark.parametrize("seed", range(3))
def test_damaged_files_end_in_a_result_or_a_message(read, seed):
    english, french = map(Language.from_code, ("en", "fr"))
    corpora = {name.removesuffix(".xz"): text for name, text, _ in MARKUP.values()}
    corpora |= {"a.csv": f"en,fr\n{CSV}", "a.txt": f"en\tfr\n{RAW}"}
    corpora["a.jsonl"] = json_lines(lambda en, fr: {"en": en, "references": [fr], "x": {"y": 1}})
    readers = [(name, text, read) for name, text in corpora.items()] + [
        *(
            (name, text, lambda name: parse_cues(read_text(Path(name)), name, english))
            for name, text in {"a.srt": SRT, "a.vtt": VTT, "a.ass": ASS}.items()
        ),
        ("terms", f"en\tfr\n{RAW}", lambda name: read_glossary(name, english, french)),
        ("a.ctm", "a 1 0.5 0.25 Hi\n" * 3, TimedWords),
        ("a.yaml", "- {wav: a.wav, offset: 1, duration: 2}\n" * 3, SegmentTimes.read),
    ]
    chance, results = random.Random(seed), 0
    for name, text, reader in readers * 40:
        Path(name).write_text(damaged(text, chance), encoding="utf-8")
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            reader(name)
            results += 1
    assert 0 < results < 40 * len(readers)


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
        ("a.tsv", f"Yes\tOui\nText\tTexte\n{RAW}", {}, "has no column called"),
        ("a.tsv", f"Yes\tOui\nSource\tTarget\n{RAW}", {}, "has no column called"),
        ("a.txt", RAW, {}, "data.format=table"),
        ("a.csv", "source,text,target\nweb,a,b\n", {}, "could be 'source' or 'text'"),
        ("a.csv", "source,body,fr\n" + "web,a b,c d\n" * 4, {}, "'source' seems to hold labels"),
        ("a.csv", "en,target,french text\n" + "a b,1,c d\n" * 4, {}, "data.reference_column"),
        ("a.jsonl", '{"en":"a"}\n{"en":"c","fr":"d"}', {}, "line 1: there is no 'fr'"),
        ("a.xlsx", "PK", {}, "a spreadsheet: save it as CSV"),
        ("a.csv", b"PK\3\4\xff", {}, "a zip archive"),
        ("a", gzip.compress(b"a", mtime=0), {}, "let its name end in .gz"),
        ("a", "<html><p>Hello</p></html>", {}, "is <html> markup"),
        ("a.xml", "<dataset><doc>", {}, "line 1: not well-formed XML"),
        ("a.sgm", "<srcset><doc>\n<seg>a</seg>\n<seg>b", {}, "line 3: a tag before here"),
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
    assert corpus.label(1) == "line 6 of a.csv"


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
