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
    from simulmask.decoding.results import Chunk, Translation
    from simulmask.decoding.search import Beam, Greedy, Sample
    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.models.weights import pack_weights
    from simulmask.text.prompt import Wording
    from simulmask.text.stop_criteria import StopTokenCriteria
    from simulmask.translator import Translator

__version__ = "0.1.0"

# Imported on first use, so that scoring and --help never wait for torch.
_LAZY = {
    "Beam": "decoding.search",
    "Chunk": "decoding.results",
    "Greedy": "decoding.search",
    "ModelCard": "models.loading",
    "Sample": "decoding.search",
    "Setup": "models.setup",
    "SimulEvalAgent": "cli.simuleval_agent",  # needs SimulEval, so not in __all__
    "StopTokenCriteria": "text.stop_criteria",
    "Translation": "decoding.results",
    "Translator": "translator",
    "Wording": "text.prompt",
    "pack_weights": "models.weights",
}

__all__ = [
    "Action",
    "Adaptive",
    "AlignAtt",
    "Beam",
    "Bias",
    "Chunk",
    "Confidence",
    "Draft",
    "DraftChunk",
    "Greedy",
    "HoldN",
    "InputError",
    "LocalAgreement",
    "Logits",
    "ModelCard",
    "Offline",
    "Policy",
    "Progress",
    "Ralcp",
    "ReadWrite",
    "Sample",
    "Setup",
    "StopTokenCriteria",
    "Translation",
    "Translator",
    "WaitK",
    "Wording",
    "pack_weights",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
