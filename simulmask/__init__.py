"""Simultaneous translation with language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulmask.decoding.logits.options import Bias, Logits
from simulmask.errors import InputError
from simulmask.policies import (
    Action,
    Adaptive,
    AlignAtt,
    Confidence,
    Draft,
    DraftChunk,
    HoldN,
    LocalAgreement,
    Offline,
    Policy,
    Progress,
    Ralcp,
    ReadWrite,
    WaitK,
)

if TYPE_CHECKING:
    from simulmask.decoding.results import Chunk, Finished, Read, Translation, Written
    from simulmask.decoding.search import Beam, Greedy, Sample
    from simulmask.decoding.settings import Settings
    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.models.weights import pack_weights
    from simulmask.talks.talk import Talk
    from simulmask.text.prompt import Wording
    from simulmask.text.segmenter import Auto, Lines
    from simulmask.text.stop_criteria import StopTokenCriteria
    from simulmask.translator import Translator

__version__ = "0.1.0"

# Imported on first use, so that scoring and --help never wait for torch.
_LAZY = {
    "Auto": "text.segmenter",
    "Beam": "decoding.search",
    "Chunk": "decoding.results",
    "Finished": "decoding.results",
    "Greedy": "decoding.search",
    "Lines": "text.segmenter",
    "ModelCard": "models.loading",
    "Read": "decoding.results",
    "Sample": "decoding.search",
    "Settings": "decoding.settings",
    "Setup": "models.setup",
    "SimulEvalAgent": "cli.simuleval_agent",  # needs SimulEval, so not in __all__
    "StopTokenCriteria": "text.stop_criteria",
    "Talk": "talks.talk",
    "Translation": "decoding.results",
    "Translator": "translator",
    "Wording": "text.prompt",
    "Written": "decoding.results",
    "pack_weights": "models.weights",
}

__all__ = [
    "Action",
    "Adaptive",
    "AlignAtt",
    "Auto",
    "Beam",
    "Bias",
    "Chunk",
    "Confidence",
    "Draft",
    "DraftChunk",
    "Finished",
    "Greedy",
    "HoldN",
    "InputError",
    "Lines",
    "LocalAgreement",
    "Logits",
    "ModelCard",
    "Offline",
    "Policy",
    "Progress",
    "Ralcp",
    "Read",
    "ReadWrite",
    "Sample",
    "Settings",
    "Setup",
    "StopTokenCriteria",
    "Talk",
    "Translation",
    "Translator",
    "WaitK",
    "Wording",
    "Written",
    "pack_weights",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
