"""What a sentence needs of its back end, checked before any work."""

from collections.abc import Iterator
from typing import NamedTuple

from simulmask.config.logits import Logits
from simulmask.declaring import check
from simulmask.decoding.search import Beam, Greedy, Search
from simulmask.decoding.settings import Settings
from simulmask.errors import InputError
from simulmask.models.capabilities import Capabilities, Capability
from simulmask.models.family import Cache
from simulmask.models.setup import Setup
from simulmask.policies import WaitK
from simulmask.policies.base import overrides

_FEW_BEAMS = 8
_ONLY_RULE_OUT = (
    *("bad_words", "no_repeat_ngram_size", "no_newline_after_colon", "min_length"),
    *("min_new_tokens", "suppress_tokens", "begin_suppress_tokens"),
)


class Needs(NamedTuple):
    """What has to come with each token of a draft."""

    probabilities: bool
    attention: int | None  # of this layer
    hidden: int | None  # likewise


def checked_needs(
    settings: Settings, setup: Setup, offered: Capabilities | None = None, *, traced: bool = False
) -> Needs:
    """Raises InputError if the policy does not suit the search, the model or the back end.

    Args:
        offered: by default what the model will give once it is loaded here.
        traced: a listener looks at the drafts, whether or not the policy does.
    """
    policy, search = settings.policy or WaitK(), settings.search or Greedy()
    policy = policy.for_checkpoint(setup.card.file)
    if policy.needs_beams and search.shape.beams == 1:
        raise InputError("this policy compares beams: add search=beam, with two or more")
    if policy.needs_markers and not setup.task.marks_turns:
        raise InputError(
            "this model has learnt no markers: train it with method=conversational and data.turns"
        )
    layers = setup.decoder_layers
    judges = traced or overrides(policy, "questions") or overrides(policy, "select")
    needs = Needs(judges, policy.attention_layer(layers), policy.hidden_layer(layers))
    require = (offered or setup.card.admission.capabilities).require
    if setup.task.cache is Cache.KEEP and not setup.task.turns:
        require(Capability.KEPT_CACHE)
    if needs.attention is not None:
        require(Capability.ATTENTION)
        check("a policy's attention_layer()", needs.attention, int, least=0, below=layers)
    if needs.hidden is not None:
        require(Capability.STATES)
        check("a policy's hidden_layer()", needs.hidden, int, least=0, most=layers)
    if needs.probabilities:
        require(Capability.PROBABILITIES)
    for asker in _users_of_all_scores(search, settings.logits or Logits()):
        require(Capability.ALL_SCORES, asker)
    return needs


def _users_of_all_scores(search: Search, logits: Logits) -> Iterator[str]:
    """The rest only takes the likeliest tokens that are not ruled out."""
    if type(search) not in (Greedy, Beam):
        yield f"the search {type(search).__name__}"
    elif search.shape.beams > _FEW_BEAMS:
        yield f"a beam_size above {_FEW_BEAMS}"
    active = [*logits.active, *["guidance_scale"] * logits.is_guided]
    yield from (f"logits.{name}" for name in active if name not in _ONLY_RULE_OUT)
