"""TAF: translation by anticipating the future (Ouyang et al., 2025)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from simulmask.declaring import setting
from simulmask.errors import InputError
from simulmask.policies.adaptive import Adaptive
from simulmask.policies.base import Progress
from simulmask.policies.drafts import Draft, Question
from simulmask.policies.trade_off import TradeOff
from simulmask.text.languages import Language


@dataclass
class Taf(Adaptive):
    """The `Adaptive` policy that guesses how the source goes on, and writes what most guesses give.

    Args:
        language_model: takes the source so far and a count, and gives so many continuations.
            A `LanguageModel` does that with any causal model.
        samples: the count.
        share: of their translations, which must agree on a prefix.

    Example:
        >>> policy = Taf(lambda text, count: [" night."] * count)
        >>> translator.translate(["Good night."], policy=policy)[0].delays
        [1, 2]
    """

    language_model: Callable[[str, int], Sequence[str]]
    samples: int = setting(10, least=1)
    share: float = setting(0.6, above=0, most=1)
    trade_off = TradeOff("share", 0.1, 1, "linear")
    _guesses: Counter[str] = field(default_factory=Counter, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.language_model):
            raise InputError("language_model must be a LanguageModel, or a function like it")

    def horizon(self, progress: Progress) -> int:
        return self.allowed(progress)

    def questions(self, progress: Progress) -> Sequence[Question]:
        read = Language.from_code(progress.source_lang).unit.gap.join(progress.source)
        self._guesses = Counter(self.language_model(read, self.samples))
        return [Question(guess=guess, chunks=self.allowed(progress)) for guess in self._guesses]

    def trusted(self, progress: Progress, drafts: Sequence[Draft]) -> Draft:
        votes = Counter[Draft]()
        for answer, count in zip(progress.answers, self._guesses.values(), strict=True):
            for end in range(len(answer.draft) + 1):
                votes[answer.draft[:end]] += count
        agreed = (prefix for prefix, count in votes.items() if count / votes[()] >= self.share)
        return max(agreed, key=lambda prefix: (len(prefix), votes[prefix]), default=())
