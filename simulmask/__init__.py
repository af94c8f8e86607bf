"""Simultaneous translation with language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulmask.errors import InputError
from simulmask.policies import Action, Offline, Policy, Progress, ReadWrite, WaitK

if TYPE_CHECKING:
    from simulmask.decoding.results import Chunk, Translation
    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.text.prompt import Wording
    from simulmask.text.stop_criteria import StopTokenCriteria
    from simulmask.translator import Translator

__version__ = "0.1.0"

# Imported on first use, so that scoring and --help never wait for torch.
_LAZY = {
    "Chunk": "decoding.results",
    "ModelCard": "models.loading",
    "Setup": "models.setup",
    "StopTokenCriteria": "text.stop_criteria",
    "Translation": "decoding.results",
    "Translator": "translator",
    "Wording": "text.prompt",
}

__all__ = [
    "Action",
    "Chunk",
    "InputError",
    "ModelCard",
    "Offline",
    "Policy",
    "Progress",
    "ReadWrite",
    "Setup",
    "StopTokenCriteria",
    "Translation",
    "Translator",
    "WaitK",
    "Wording",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
