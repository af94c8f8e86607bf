"""What /about says a client may choose from."""

import warnings
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from simulmask.corpora.corpus import Corpus
from simulmask.decoding.needs import checked_needs
from simulmask.errors import InputError
from simulmask.models.setup import Setup
from simulmask.serving.protocol import MOST_EARLIER
from simulmask.serving.translating import Translating
from simulmask.text.direction import direction_of
from simulmask.text.languages import Language

# For the page's menu. A client may ask for any other.
_USUAL_TARGETS = "ar zh cs nl en fr de hi it ja ko pl pt ro ru es tr uk vi"


def describe_offer(translating: Translating) -> dict[str, Any]:
    translator, offer = translating.hub.translator, translating.offer
    task = translator.setup.task
    policies = {}  # those that run with the server's own search
    for name, (kind, defaults) in offer.policies.items():
        with suppress(InputError):
            checked_needs(translator.settings.override(policy=kind(**defaults)), translator.setup)
            policies[name] = defaults
    sample: list[str] = []
    with suppress(InputError):  # there is none in this language
        sample = Corpus.sample(task.source, task.target).sources
    return {
        "source": _described(task.source),
        "target": _described(task.target),
        "targets": list(map(_described, _targets(translator.setup))),
        "cache": task.cache,
        "positions": task.positions,
        "tail": translator.settings.tail,
        "context": translating.segmenter.context,
        "most_earlier": MOST_EARLIER,
        "policies": policies,
        "searches": {name: search.defaults for name, search in offer.searches.items()},
        "limits": asdict(translating.limits),
        "sample": sample,
    }


def _described(language: Language) -> dict[str, Any]:
    return asdict(language) | {"direction": direction_of(language)}


def _targets(setup: Setup) -> list[Language]:
    """The server's own first, then those that the model takes and its prompt would tell it."""
    task, record = setup.task, setup.card.record
    trained = [target for _, target in record.language_pairs] if record else []
    targets = [task.target]
    for code in [] if task.wording.examples else trained or _USUAL_TARGETS.split():
        with warnings.catch_warnings(action="error"), suppress(InputError, UserWarning):
            other = setup.varied(None, code, None)
            if other.layout.prompt != setup.layout.prompt and other.task.target != task.source:
                targets.append(other.task.target)
    return list(dict.fromkeys(targets))
