"""Line-aligned source and reference files."""

from dataclasses import dataclass
from pathlib import Path

from simulmask.data.lines import read_text, split_lines
from simulmask.errors import InputError, require_count
from simulmask.text.languages import Language
from simulmask.text.units import clean

SAMPLE_FOLDER = Path(__file__).parent / "sample"


@dataclass(frozen=True)
class Corpus:
    name: str
    sources: list[str]
    references: list[str] | None = None

    @classmethod
    def read(
        cls, source: str | Path, reference: str | Path | None = None, limit: int | None = None
    ) -> "Corpus":
        """Empty lines keep their place. Those at the very end do not count."""
        if limit is not None:
            require_count("data.limit", limit)
        paths = [Path(path).expanduser() for path in (source, reference) if path is not None]
        files = [[clean(line) for line in split_lines(read_text(path))] for path in paths]
        filled = [_filled_length(lines) for lines in files]
        for path, length in zip(paths, filled, strict=True):
            if length == 0:
                raise InputError(f"{path} holds no text")
        if filled[0] != filled[-1] and len(files[0]) != len(files[-1]):
            raise InputError(
                f"{paths[0]} has {filled[0]} lines but {paths[-1]} has {filled[-1]}: "
                "they must be aligned line by line"
            )
        return cls(str(source), *(lines[: max(filled)][:limit] for lines in files))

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

    def label(self, index: int) -> str:
        return f"line {index + 1} of {self.name}"

    def half_empty_lines(self) -> list[int]:
        """Numbers of the lines with text on one side only, a sign of misaligned files."""
        pairs = zip(self.sources, self.references or self.sources, strict=True)
        return [number for number, pair in enumerate(pairs, start=1) if any(pair) and not all(pair)]


def _filled_length(lines: list[str]) -> int:
    return next((index + 1 for index in reversed(range(len(lines))) if lines[index]), 0)
