"""Line-aligned source and reference files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from simulmask.data.files import read_text, split_lines
from simulmask.errors import InputError, require_count
from simulmask.text.languages import Language
from simulmask.text.units import clean

SAMPLE_FOLDER = Path(__file__).parent / "sample"


@dataclass(frozen=True)
class Corpus:
    name: str
    sources: list[str]
    references: list[str] | None = None
    alignments: list[str] | None = None  # a Pharaoh line per pair

    @classmethod
    def read(
        cls,
        source: str | Path,
        reference: str | Path | None = None,
        limit: int | None = None,
        alignment: str | Path | None = None,
    ) -> "Corpus":
        """Empty lines keep their place. Those at the very end do not count."""
        if limit is not None:
            require_count("data.limit", limit)
        given = {"sources": source, "references": reference, "alignments": alignment}
        paths = {name: Path(path).expanduser() for name, path in given.items() if path is not None}
        files = {
            name: [clean(line) for line in split_lines(read_text(path))]
            for name, path in paths.items()
        }
        filled = {name: _filled_length(lines) for name, lines in files.items()}
        length = max(filled.values())
        for name, path in paths.items():
            if filled[name] == 0:
                raise InputError(f"{path} holds no text")
            if filled[name] != filled["sources"] and len(files[name]) != len(files["sources"]):
                raise InputError(
                    f"{paths['sources']} has {filled['sources']} lines but {path} has "
                    f"{filled[name]}: they must be aligned line by line"
                )
        return cls(str(source), **{name: lines[:length][:limit] for name, lines in files.items()})

    @classmethod
    def sample(cls, source: Language, target: Language, limit: int | None = None) -> "Corpus":
        """The bundled model-written sentences; without references for other target languages."""
        source_path, target_path = (
            SAMPLE_FOLDER / f"sample.{language.base_code}" for language in (source, target)
        )
        if not source_path.exists():
            raise InputError(f"the bundled sample has no {source.name}: set data.source")
        corpus = cls.read(source_path, target_path if target_path.exists() else None, limit)
        return cls("the bundled sample", corpus.sources, corpus.references)

    def subset(self, lines: list[int]) -> "Corpus":
        files = (self.sources, self.references, self.alignments)
        sources, *others = (file and [file[line] for line in lines] for file in files)
        return Corpus(self.name, sources or [], *others)

    def digest(self) -> str:
        """Tells corpora apart by their text, wherever it is stored."""
        digest = hashlib.sha256()
        for file in (self.sources, self.references, self.alignments):
            for line in file or ():
                digest.update(f"{line}\n".encode())
        return f"{len(self.sources)} lines ({digest.hexdigest()[:12]})"

    def label(self, index: int) -> str:
        return f"line {index + 1} of {self.name}"

    def half_empty_lines(self) -> list[int]:
        """Numbers of the lines with text on one side only, a sign of misaligned files."""
        pairs = zip(self.sources, self.references or self.sources, strict=True)
        return [number for number, pair in enumerate(pairs, start=1) if any(pair) and not all(pair)]


def _filled_length(lines: list[str]) -> int:
    return next((index + 1 for index in reversed(range(len(lines))) if lines[index]), 0)
