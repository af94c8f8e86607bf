"""An adapter, merged into a whole model that remembers how it was trained."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from simulmask.errors import InputError
from simulmask.models.hardware import choose_device, choose_dtype
from simulmask.models.loading import ModelCard, explained, load_weights
from simulmask.policies.base import DECISION_FILE
from simulmask.runs.checkpoint import RECORD_FILE, RUN_FILE
from simulmask.runs.outputs import OutputFolder
from simulmask.runs.training_folder import LOSS_FILE, TrainingFolder
from simulmask.training.fine_tuning import Checkpoint
from simulmask.training.trainer import saving


def export(
    adapter: str | Path | Checkpoint,
    output_dir: str | Path,
    *,
    dtype: str = "float32",
    device: str = "cpu",
    trust_remote_code: bool = False,
    overwrite: bool = False,
) -> Checkpoint:
    """Merge a peft adapter into its base model, as `simulmask export` does.

    Args:
        dtype: of the saved weights. The merge is in float32, and 16 bits round some of it away.
        overwrite: replace an earlier export.
    """
    name, path = os.path.expanduser(adapter), Path(output_dir).expanduser()
    saved_dtype = choose_dtype(dtype, choose_device(device))
    card = ModelCard.load(name, trust_remote_code=trust_remote_code)
    if not card.base:
        raise InputError(f"{name} is no adapter, but a whole model already")
    outputs = OutputFolder(path, "export")
    if path.resolve() in (Path(name).resolve(), Path(card.base).resolve()):
        raise InputError("output_dir holds the adapter or its base: choose another")
    outputs.check(TrainingFolder.reserved)
    if outputs.written() and not overwrite:
        raise InputError(
            f"{path} holds an export: choose another output_dir, or add overwrite=true"
        )

    from peft import PeftModel

    model: Any = load_weights(card.base, replace(card, base=None), device=device, dtype="float32")
    if card.record and card.record.load_in_4bit:  # the adapter has learnt to suit the rounded base
        model = model.dequantize()
    with explained(name):
        adapted: Any = PeftModel.from_pretrained(model, name)
    model = adapted.merge_and_unload().to(saved_dtype)
    with outputs.locked(), outputs.drafting(removing=outputs.written()) as draft, saving():
        model.save_pretrained(draft)
        card.tokenizer.save_pretrained(draft)
        for file in filter(None, map(card.file, (RECORD_FILE, RUN_FILE, DECISION_FILE, LOSS_FILE))):
            shutil.copyfile(file, draft / file.name)
        if card.record and card.record.load_in_4bit:
            replace(card.record, load_in_4bit=False).write(draft)
    return Checkpoint(path)
