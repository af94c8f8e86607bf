"""Two ways to say how much of a document's output goes with each reference line."""

import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

from simulmask.declaring import check
from simulmask.errors import require_extra
from simulmask.text.languages import Language
from simulmask.text.units import Unit

# mweralign takes over the root logger and writes to stderr, so it gets a process of its own.
_ALIGN = """
import sys, mweralign
for line in sys.stdin:
    *references, output = line.strip().split(",")
    aligned = mweralign.align_texts("\\n".join(references), output)
    print(*(len(one.split()) for one in aligned.split("\\n")))
"""


class Block(NamedTuple):
    """Units of output, and those of two or more reference lines. None is empty."""

    output: list[str]
    lines: list[list[str]]


class Cutting(NamedTuple):
    lengths: list[list[int]]  # per block and line, in units of output
    signature: str


Cut = Callable[[Sequence[Block], Language | None], Cutting]


def least_errors(blocks: Sequence[Block], language: Language | None) -> Cutting:
    """By the word error rate, as StreamLAAL is defined."""
    answers = []
    if blocks:
        command, jobs = [sys.executable, "-P", "-c", _ALIGN], "".join(map(_job, blocks))
        done = subprocess.run(command, input=jobs, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"mweralign failed: {done.stderr.strip().rpartition(chr(10))[2]}")
        answers = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    return Cutting(answers, f"mweralign:{version('mweralign')}")


def _job(block: Block) -> str:
    """Words go as numbers: some have a meaning there."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    lines = (" ".join(str(numbers[word]) for word in line) for line in (*block.lines, block.output))
    return f"{','.join(lines)}\n"


def soft(blocks: Sequence[Block], language: Language | None) -> Cutting:
    """By OmniSTEval's SoftSegmenter, as the shared task does."""
    import omnisteval
    from omnisteval.alignment import Word, align_sequences, process_alignment

    def sides(block: Block) -> Iterator[list[Any]]:
        numbered = enumerate(block.lines)
        yield [Word(word, seq_id=line) for line, words in numbered for word in words]
        # Its times pass through untouched, so they can carry each word's place.
        yield [Word(word, emission_cu=place) for place, word in enumerate(block.output)]

    code = language.base_code if language and language.unit is Unit.WORD else None
    by_character = bool(language) and not code
    tokens = omnisteval.tokenize_words([side for block in blocks for side in sides(block)], code)
    lengths = []
    for block, references, output in zip(blocks, tokens[::2], tokens[1::2], strict=True):
        # `align_words` would do this in a pool of forked processes.
        aligned = align_sequences(references, output, by_character)
        placed = process_alignment(*aligned, by_character) if references else []
        lines = {word.emission_cu: word.seq_id for word in placed if word.main}
        line, counts = 0, Counter[int]()
        for place in range(len(block.output)):  # a word that it drops stays with the one before
            counts[line := max(lines.get(place, line), line)] += 1
        lengths.append([counts[line] for line in range(len(block.lines))])
    return Cutting(lengths, f"soft|omnisteval:{version('omnisteval')}|moses:{code or 'no'}")


def cutter(name: str | None) -> Cut:
    """The one that `resegment` names. By default `mwer`."""
    cutters = {"mwer": least_errors, "soft": soft}
    cut = cutters[check("resegment", name or "mwer", str, among=list(cutters))]
    if cut is soft:
        require_extra("omnisteval", "omnisteval", "mosestokenizer")
    return cut
