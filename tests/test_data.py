"""Files and typed text as people really produce them."""

import unicodedata
from collections import deque

import pytest

from simulmask import InputError, files
from simulmask.cli.terminal import edit_words
from simulmask.corpora.corpus import Corpus
from simulmask.media.live import fragments
from simulmask.text.units import Unit

LINES = ["Un café noir", "", "deux mots"]
CLEAN = "Un café noir\n\ndeux mots\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="a file.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN + "\n \n",
        CLEAN.replace("\n", " \t\n"),
        unicodedata.normalize("NFD", CLEAN),
        *(CLEAN.replace(" ", space) for space in ("  ", "\u00a0", "\u2028", "\x85", "\r", "\f")),
    ],
)
def test_untidy_files_read_as_the_clean_one(write, text):
    untidy, tidy = write(text), write(CLEAN, "tidy")
    for corpus in (Corpus.read(untidy, tidy), Corpus.read(tidy, untidy)):
        assert corpus.sources == corpus.references == LINES


def test_unequal_files_are_refused_with_both_counts_whatever_the_limit(write):
    with pytest.raises(InputError, match=r"has 100 lines but .* has 99"):
        Corpus.read(write("a\n" * 100), write("b\n" * 99, "references"), limit=5)


def test_lines_with_one_empty_side_stay_aligned(write):
    corpus = Corpus.read(write("a\nb\n\n"), write("\nc\nd\n", "references"))
    assert (corpus.sources, corpus.references) == (["a", "b", ""], ["", "c", "d"])


@pytest.mark.parametrize(
    "content", ["a\ncafé".encode("cp1252"), "ab".encode("utf-16"), "ab".encode("utf-16-le")]
)
def test_other_encodings_are_refused(write, content):
    with pytest.raises(InputError, match=r"a file\.txt is not UTF-8 text \(line [12]\)"):
        Corpus.read(write(content))


def test_empty_and_missing_files_are_refused(write, tmp_path):
    for path, message in [
        (write("\n"), "no text"),
        (tmp_path / "x", "No such"),
        (tmp_path, "Is a dir"),
    ]:
        with pytest.raises(InputError, match=message):
            Corpus.read(path)


def test_fragments_end_every_line():
    assert list(fragments(["a b", "c\n\nd"], "input")) == ["a b", "c", "\n", "\n", "d", "\n"]


def test_typing():
    typed = deque()
    keys = ["thw\x7fe ", "\x7f\x1b[Dcat\n", "next\x04ignored"]
    assert list(edit_words(keys, Unit.WORD, typed)) == ["the ", "cat\n", "next"]
    assert list(typed) == ["the cat\n", "next"]


@pytest.mark.parametrize("block", [1, 2, 3, 7, 1 << 20])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_wherever_its_blocks_end(write, monkeypatch, block, ending):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    lines = ["café", "", "\ufeff日本語", "", "", "last"]
    path = write("\ufeff" + ending.join(lines))
    assert files.read_text(path) == ending.join(lines)
    assert [line.rstrip("\r") for line in files.stream_lines(path)] == lines


@pytest.mark.parametrize("block", [1, 5, 1 << 20])
@pytest.mark.parametrize("wrong", [b"\xe9", b"\0"])
def test_bad_bytes_in_a_later_block_are_reported_by_line(write, monkeypatch, block, wrong):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    with pytest.raises(InputError, match=r"not UTF-8 text \(line 5\)"):
        files.read_text(write(b"one\ntwo\n\nfour\nfi" + wrong + b"ve\nsix\n"))
