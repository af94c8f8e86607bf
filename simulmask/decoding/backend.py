"""The seam between streams and a model: rounds in, drafts out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from weakref import WeakSet

from simulmask.attention.tape import Tape
from simulmask.decoding.guesses import Guesser
from simulmask.decoding.stream import Stream
from simulmask.models.capabilities import Capabilities


class Backend(ABC):
    """Whatever drafts for the streams' rounds.

    It finds the token ids to continue on the `tape` of each of `stream.running`, and hands their
    next tokens to `stream.accept`, with what `stream.needs`. The rounds cut those into chunks.

    Attributes:
        capabilities: what it can give. A sentence that needs more is refused as it opens.
        batch_size: the most streams that it serves at once.
        has_just_failed: true if its latest attempt at a step did.
        kept: tapes that no stream has, and whose cache is worth keeping for a later one.
        guesser: if it computes tokens ahead.
    """

    has_just_failed = False
    guesser: Guesser | None = None

    def __init__(self, capabilities: Capabilities, batch_size: int) -> None:
        self.capabilities, self.batch_size = capabilities, batch_size
        self.kept: WeakSet[Tape] = WeakSet()

    @abstractmethod
    def draft(self, waiting: Sequence[Stream], live: Sequence[Stream]) -> Sequence[Stream]:
        """Take some rounds further, by a token or to their end. Trouble goes to `stream.fail`.

        Args:
            waiting: the streams with a running round, oldest first; at least one.
            live: all that are open, and whose `tapes` are worth keeping in a cache.

        Returns:
            The streams for which the time counts.
        """

    def prepare(self, live: Sequence[Stream]) -> None:  # noqa: B027
        """A whole step has nothing to draft: do some of what later steps would have to."""

    def forget(self) -> None:  # noqa: B027
        """No tape is in use: drop all that was computed for earlier ones."""

    def rest(self, live: Sequence[Stream]) -> None:  # noqa: B027
        """No round is running, and none may for long: free what `live` does not need."""
