"""What tells one model from another: its files, or the numbers that it holds in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from torch import nn

from simulmask.hashing import arrays_hash, digest, file_hash, file_version
from simulmask.models.architecture import is_remote
from simulmask.models.loading import ModelCard, optional_file
from simulmask.policies import Policy
from simulmask.policies.base import DECISION_FILE
from simulmask.runs.checkpoint import RECORD_FILE
from simulmask.runs.identity import HANDED_FILE
from simulmask.runs.older import arrays_sample, files_sample

_FILES = ("*.safetensors", "*model*.bin", "*config.json", RECORD_FILE, DECISION_FILE)
_TOKENIZER_FILES = ("tokenizer.json", "vocab.*", "merges.txt", "*.model", "*.spm", "*.jinja")
_UNSAMPLED = "*.index.json", "*tokens*.json", "chat_template.json", "*.tiktoken"


def fingerprint(name: str | Path, patterns: Sequence[str] = _FILES) -> str:
    """Changes with any byte of a model's folder, or when its hub page moves on; not with a copy.

    A folder's is `sample+hash`.
    """
    if not Path(name).is_dir():
        file = optional_file(name, "config.json") or optional_file(name, "adapter_config.json")
        return f"{name}@{file.parent.name[:12] if file else ''}"  # the snapshot's commit
    hashes = (f"{path.name} {file_hash(path)}" for path in _files(name, *patterns, *_UNSAMPLED))
    return f"{files_sample(_files(name, *patterns))}+{digest(hashes)}"


def part_fingerprints(name: str | Path, card: ModelCard) -> dict[str, str]:
    """Of what `fingerprint` leaves out."""
    parts = {"the tokenizer": fingerprint(name, _TOKENIZER_FILES)}
    if is_remote(card.config):
        parts["the model's code"] = fingerprint(card.base or name, ["*.py"])
    if card.base:
        parts["the adapter's base"] = fingerprint(card.base, _FILES + _TOKENIZER_FILES)
    return parts


def handed_files(card: ModelCard, policy: Policy, also: Iterable[str] = ()) -> dict[str, str]:
    """Of each file that the policy asks the model's folder for, and of those named in `also`."""
    asked = list(also)

    def find(file: str) -> Path | None:
        asked.append(file)
        return card.file(file)

    own, weights = policy.for_checkpoint(find), {}
    if isinstance(own, nn.Module):  # from a file, or as they are in memory
        weights["the policy's weights"] = arrays_hash(own.state_dict().values())[:12]
    found = {file: card.file(file) for file in asked}
    return weights | {
        f"{HANDED_FILE} {file}": file_hash(path)[:12] if path else ""
        for file, path in found.items()
    }


def memory_fingerprint(model: nn.Module) -> str:
    """As `fingerprint`, for a model that no files stand for."""
    tensors = model.state_dict().values()
    packed = getattr(model, "hash_before_packing", "")
    return f"{arrays_sample(tensors)}+{digest([arrays_hash(tensors), packed])}"


def loaded_state(model: nn.Module, *folders: str | None) -> str:
    """Quick to take. While it stays the same, the folders' files still stand for the model."""
    files = (path for folder in filter(None, folders) for path in _files(folder, *_FILES))
    weights = (
        weight for weight in model.parameters() if weight.element_size() > 1 and not weight.is_meta
    )
    return digest([*map(file_version, files), *(str(weight.sum().item()) for weight in weights)])


def _files(folder: str | Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in Path(folder).glob(pattern))
