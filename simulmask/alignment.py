"""Word alignments, by existing aligners."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar
from unicodedata import category, east_asian_width, name

from simulmask.corpora.alignments import Link, parse_links
from simulmask.declaring import check
from simulmask.errors import InputError, first_line, require_extra
from simulmask.runs.outputs import check_output_file, output_file
from simulmask.text.languages import Language
from simulmask.text.units import Unit, split_units
from simulmask.warning import Doubt, accepted

Words = Sequence[str]
WordPair = tuple[Words, Words]
MAX_WORDS = 1000  # on a side; eflomal skips a longer sentence without a word


class Aligner(ABC):
    """The base of all word aligners."""

    least_pairs: ClassVar[int] = 0  # that it needs to learn from

    @abstractmethod
    def links(self, pairs: Sequence[WordPair], more: Sequence[WordPair]) -> list[list[Link]]:
        """(source word, target word) for each of `pairs`. It may learn from `more` too."""


@dataclass(frozen=True)
class Eflomal(Aligner):
    """The `Aligner` that learns from the text itself, and so needs some thousand pairs.

    Each target word gets at most one link. It samples, and takes no seed.
    """

    least_pairs = 1000

    def __post_init__(self) -> None:
        require_extra("eflomal", "eflomal")

    def links(self, pairs: Sequence[WordPair], more: Sequence[WordPair]) -> list[list[Link]]:
        import eflomal

        sides = ([" ".join(map(_bare, pair[side])) for pair in (*pairs, *more)] for side in (0, 1))
        with TemporaryDirectory() as folder:
            eflomal.Aligner().align(*sides, links_filename_fwd=str(path := Path(folder, "links")))
            lines = zip(path.read_text("ascii").splitlines(), pairs, strict=False)
            return [parse_links(line, *map(len, pair)) for line, pair in lines]


@dataclass(frozen=True)
class SimAlign(Aligner):
    """The `Aligner` that matches a multilingual encoder's embeddings, by SimAlign's IterMax."""

    model: str = "FacebookAI/xlm-roberta-base"
    layer: int = 8
    device: str = "cpu"

    def __post_init__(self) -> None:
        require_extra("simalign", "simalign")
        check("layer", self.layer, int, least=0)

    def links(self, pairs: Sequence[WordPair], more: Sequence[WordPair]) -> list[list[Link]]:
        from simalign import SentenceAligner

        try:
            aligner = SentenceAligner(self.model, "bpe", 0, "i", self.device, self.layer)
            tokenizer = aligner.embed_loader.tokenizer
            for side in (side for pair in pairs for side in pair):
                # It would cut the sentence short, and leave the rest unaligned.
                if len(tokenizer.encode(" ".join(side))) > tokenizer.model_max_length:
                    raise InputError(f"the sentence {' '.join(side[:5])!r}... is too long")
            return [aligner.get_word_aligns(*pair)["itermax"] for pair in pairs]
        except (OSError, ValueError) as error:
            raise InputError(f"simalign with {self.model}: {first_line(error)}") from error


def align(
    sources: Sequence[str],
    targets: Sequence[str],
    output: str | Path | None = None,
    *,
    source_lang: str | None = None,
    target_lang: str | None = None,
    aligner: Aligner | None = None,
    more_pairs: Iterable[tuple[str, str]] = (),
    accept: Sequence[str] = (),
    overwrite: bool = False,
) -> list[str]:
    """A Pharaoh line, such as `0-0 2-1`, for each pair of sentences.

    Args:
        output: a file to write them to.
        source_lang, target_lang: needed for a script without spaces, which counts characters.
        aligner: by default `Eflomal()`.
        more_pairs: further text for it to learn from.
        accept: as `data.accept`.
        overwrite: lets `output` replace a file.
    """
    accept, path = accepted(accept), Path(output).expanduser() if output else None
    if path:
        check_output_file(path, (), overwrite=overwrite)
    if len(sources) != len(targets):
        raise InputError(f"there are {len(sources)} sources but {len(targets)} targets")
    units = _unit(sources, source_lang, "source_lang"), _unit(targets, target_lang, "target_lang")

    def cut(pair: tuple[str, str]) -> WordPair:
        source, target = (
            [word.lstrip() for word in split_units(*side)] for side in zip(pair, units, strict=True)
        )
        return source, target

    pairs = dict(enumerate(map(cut, zip(sources, targets, strict=True))))
    if long := [line for line, pair in pairs.items() if max(map(len, pair)) > MAX_WORDS]:
        raise InputError(f"sentence {long[0] + 1} has over {MAX_WORDS} words, too many to align")
    pairs = {line: pair for line, pair in pairs.items() if all(pair)}
    more = list(filter(all, map(cut, more_pairs)))
    if (count := len(pairs) + len(more)) < (aligner := aligner or Eflomal()).least_pairs:
        problem = f"{type(aligner).__name__} learns too little from {count} pairs to align them"
        advice = f"give it {aligner.least_pairs} or more, or use SimAlign"
        Doubt.FEW_PAIRS.refuse_unless(accept, problem, advice)
    found = aligner.links(list(pairs.values()), more) if pairs else []
    links = dict(zip(pairs, found, strict=True))
    lines = [" ".join(f"{i}-{j}" for i, j in links.get(line, ())) for line in range(len(sources))]
    if path:
        with output_file(path, overwrite=overwrite) as file:
            file.writelines(f"{line}\n".encode() for line in lines)
    return lines


def _unit(texts: Sequence[str], code: str | None, setting: str) -> Unit:
    if code:
        return Language.from_code(code).unit
    sample = " ".join(texts[:100])
    unspaced = sum(east_asian_width(sign) == "W" or "THAI" in name(sign, "") for sign in sample)
    if unspaced > len(sample) / 2:
        raise InputError(f"this text seems to have no spaces between its words: set {setting}")
    return Unit.WORD


def _bare(word: str) -> str:
    """So that `dog.` is known as `dog`."""
    return word.strip("".join(sign for sign in word if category(sign).startswith("P"))) or word
