"""Telling one model's weights from another's without loading them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from simulmask.models.checkpoint import RECORD_FILE
from simulmask.models.loading import ModelCard, optional_file

_FILES = ("*.safetensors", "*model*.bin", "*config.json", RECORD_FILE)
_TOKENIZER_FILES = ("tokenizer.json", "vocab.*", "merges.txt", "*.model", "*.spm", "*.jinja")
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 14  # of each file


def fingerprint(name: str | Path, patterns: Sequence[str] = _FILES) -> str:
    """Changes when a model is trained again or its hub page moves on; not when it is copied."""
    if not Path(name).is_dir():
        file = optional_file(name, "config.json") or optional_file(name, "adapter_config.json")
        return f"{name}@{file.parent.name[:12] if file else ''}"  # the snapshot's commit
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in Path(name).glob(pattern)):
        size = path.stat().st_size
        with path.open("rb") as content:
            for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                content.seek(start)
                digest.update(content.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:12]


def part_fingerprints(name: str | Path, card: ModelCard) -> dict[str, str]:
    """Of what `fingerprint` leaves out."""
    parts = {"the tokenizer": fingerprint(name, _TOKENIZER_FILES)}
    if card.base:
        parts["the adapter's base"] = fingerprint(card.base, _FILES + _TOKENIZER_FILES)
    return parts
