"""Telling one model's weights from another's without loading them."""

import hashlib
from pathlib import Path

from simulmask.models.checkpoint import RECORD_FILE
from simulmask.models.loading import optional_file

_FILES = ("*.safetensors", "*model*.bin", "*config.json", RECORD_FILE)
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 14  # of each file


def fingerprint(name: str | Path) -> str:
    """Changes when a model is trained again or its hub page moves on; not when it is copied."""
    if not Path(name).is_dir():
        file = optional_file(name, "config.json") or optional_file(name, "adapter_config.json")
        return f"{name}@{file.parent.name[:12] if file else ''}"  # the snapshot's commit
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in Path(name).glob(pattern)):
        size = path.stat().st_size
        with path.open("rb") as content:
            for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                content.seek(start)
                digest.update(content.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:12]
