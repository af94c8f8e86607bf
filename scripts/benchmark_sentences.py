"""Precision and recall of `segment=auto`, on files with a sentence per line, joined by document.

    .venv/bin/python scripts/benchmark_sentences.py test.docids test.en test.th

A file's language is its suffix. A document's last end is given, so it does not count.
"""

import argparse
from itertools import accumulate
from pathlib import Path

from simulmask.corpora.corpus import read_lines
from simulmask.corpora.documents import document_lines
from simulmask.text.languages import Language
from simulmask.text.segmenter import Auto, End
from simulmask.text.units import Unit, count_units


def measure(documents: list[list[str]], language: Language) -> str:
    gap = "" if language.base_code in ("zh", "ja") else " "
    right = found = wanted = waited = 0
    for lines in documents:
        *ends, last = accumulate(count_units(line, Unit.CHARACTER) for line in lines)
        cutter, place = Auto().cutter(language), 0
        for item in cutter.feed(gap.join(lines)) + cutter.end():
            if not isinstance(item, End):
                place += count_units(item, Unit.CHARACTER)
            elif place < last:
                right, found, waited = right + (place in ends), found + 1, waited + item.peeked
        wanted += len(ends)
    shares = right / found, right / wanted, waited / found
    return "precision {:.1%}, recall {:.1%}; {:.0%} of the ends waited for a word".format(*shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("docids")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--half", type=int, choices=[1, 2], help="of the documents")
    args = parser.parse_args()
    runs = document_lines(read_lines(args.docids))
    runs = {1: runs[: len(runs) // 2], 2: runs[len(runs) // 2 :], None: runs}[args.half]
    for path in args.files:
        lines, language = read_lines(path), Language.from_code(path.suffix[1:])
        documents = [[lines[line] for line in run] for run in runs]
        print(f"{language.code}: {measure(documents, language)}", flush=True)


if __name__ == "__main__":
    main()
