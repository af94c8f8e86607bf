"""Rates of output words, by an alignment between each source and its output."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from simulmask.corpora.alignments import Link, parse_links
from simulmask.errors import InputError
from simulmask.files import read_text, split_lines
from simulmask.scoring.metrics import Metric, Output
from simulmask.scoring.statistics import Statistic


class _WordRate(Metric):
    higher_is_better = False

    def __init__(self, alignment: str | Path) -> None:
        self.alignment = Path(alignment).expanduser()
        self.signature = f"alignment:{self.alignment.name}|unit:percent"
        self._lines = split_lines(read_text(self.alignment))

    @abstractmethod
    def count(self, output: Output, links: Sequence[Link]) -> int:
        """How many of its words are of this kind."""

    def statistic(self, outputs: Sequence[Output]) -> Statistic:
        lines = self._lines
        if len(lines) < len(outputs) or any(map(str.strip, lines[len(outputs) :])):
            raise InputError(f"{self.alignment} has {len(lines)} lines for {len(outputs)} outputs")
        pairs = []
        for number, (output, line) in enumerate(zip(outputs, lines, strict=False), start=1):
            if output.source_length and not output.source:
                raise InputError(f"{self.name} needs the text of each source")
            try:
                links = parse_links(line, int(output.source_length), len(output.delays))
            except InputError as error:
                advice = "is it of this run's outputs?"
                raise InputError(f"{self.alignment}, line {number}: {error}; {advice}") from None
            pairs.append((100 * self.count(output, links), len(output.delays)))
        return Statistic.ratio_of(pairs)


class HallucinationRate(_WordRate):
    """The `Metric` that gives the percentage of output words that are aligned to no source word.

    Args:
        alignment: a Pharaoh file of each source against its output, as `align` makes it.
    """

    name = "hallucination_rate"

    def count(self, output: Output, links: Sequence[Link]) -> int:
        return len(output.delays) - len({word for _, word in links})


class AnticipationRate(_WordRate):
    """The `Metric` that gives the percentage of output words written before their source was read.

    Args:
        alignment: as for `HallucinationRate`. One unread word among a word's links is enough.
    """

    name = "anticipation_rate"

    def count(self, output: Output, links: Sequence[Link]) -> int:
        return len({word for source, word in links if source >= output.delays[word]})
