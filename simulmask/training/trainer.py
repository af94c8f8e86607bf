"""The transformers Trainer, on packed masked passes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from transformers import PreTrainedModel, Trainer, TrainingArguments

from simulmask.config.commands import TrainConfig
from simulmask.config.training import LoraOptions
from simulmask.errors import InputError, first_line
from simulmask.models.architecture import text_config
from simulmask.models.loading import explained
from simulmask.training.examples import Example
from simulmask.training.losses import LossFunction
from simulmask.training.masked_pass import MaskedPass

SHARDING_DEVICES = ("cuda",)  # where accelerate runs FSDP


class PackedTrainer(Trainer):
    masked_pass: MaskedPass
    loss: LossFunction

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Tensor]:
        """Also counts the step's target tokens, over all its passes and processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        count = sum(len(example.rows) for batch in batches for example in batch["examples"])
        self.model_accepts_loss_kwargs = True  # so the Trainer leaves the scaling to that count
        return batches, self.accelerator.reduce(torch.tensor(count, device=device), "sum")

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        with self.masked_pass.takeover():
            return super().training_step(*arguments, **options)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        loss = self.masked_pass.loss(inputs["examples"], model, self.loss)
        # Gradients are averaged over the processes.
        return loss * self.accelerator.num_processes / num_items_in_batch

    def save_model(self, *arguments: Any, **options: Any) -> None:
        with saving():
            super().save_model(*arguments, **options)

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        with saving():
            super()._save_checkpoint(*arguments, **options)


@contextmanager
def saving() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # torch, safetensors and tokenizers each hide a full disk their way
        raise InputError(
            f"cannot save ({first_line(error)}): if the disk is full, the same command resumes"
        ) from error


def collate(examples: list[Example]) -> dict[str, list[Example]]:
    return {"examples": examples}


def training_arguments(
    config: TrainConfig, device: torch.device, dtype: torch.dtype
) -> TrainingArguments:
    """Also joins the other processes, if a launcher started any."""
    options, batch_size, fsdp = config.train, config.batch_size, config.parallel.get("fsdp")
    if fsdp and device.type not in SHARDING_DEVICES:
        raise InputError("parallel=fsdp needs GPUs")
    if device.index:
        raise InputError("training takes the first GPU: choose another with CUDA_VISIBLE_DEVICES")
    if dtype is torch.float16 and device.type == "cpu":
        raise InputError("a CPU cannot train in float16: use float32 or bfloat16")
    arguments = TrainingArguments(
        use_cpu=device.type == "cpu",
        bf16=dtype is torch.bfloat16,
        fp16=dtype is torch.float16,
        learning_rate=options.learning_rate,
        lr_scheduler_type=options.lr_schedule,
        warmup_steps=options.warmup,
        weight_decay=options.weight_decay,
        max_grad_norm=options.max_grad_norm,
        num_train_epochs=1,  # the dataset holds every epoch, already in order
        train_sampling_strategy="sequential",
        gradient_accumulation_steps=options.accumulation,
        seed=options.seed,
        logging_steps=options.log_every,
        logging_nan_inf_filter=False,
        save_steps=options.save_every,
        use_cache=True,  # only reaches the saved config, where generate() looks for it
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to="none",
        **({"fsdp": True, "fsdp_config": dict(fsdp)} if fsdp else {}),  # type: ignore[arg-type]
    )
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # DataParallel would split the packed row; use a launcher instead
    shares = arguments.world_size * options.accumulation
    if batch_size % shares:
        raise InputError(
            f"batch_size={batch_size} must be a multiple of {shares}: "
            "the number of processes times train.accumulation"
        )
    arguments.per_device_train_batch_size = batch_size // shares
    return arguments


def enable_gradient_checkpointing(model: PreTrainedModel) -> None:
    # Renamed between the transformers versions that are supported.
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    enable({"use_reentrant": False})


@contextmanager
def whole_weights(model: nn.Module) -> Iterator[None]:
    """For passes that go round FSDP's outermost wrapper, which holds embeddings and head."""
    if isinstance(model, FSDPModule):
        model.unshard()
    try:
        yield
    finally:
        for module in model.modules():
            if isinstance(module, FSDPModule):
                module.reshard()


def _for_text_only(model: PreTrainedModel, wrapper: nn.Module) -> nn.Module:
    """Freezes what text never passes through, for which DDP would wait in vain."""
    if text_config(model.config) is not model.config:
        parts = model.get_decoder(), model.get_input_embeddings(), model.get_output_embeddings()
        used = {weight for part in parts for weight in part.parameters()}
        for weight in {*model.parameters()} - used:
            weight.requires_grad_(False)
    return wrapper


def check_adapter(name: str, lora: LoraOptions) -> None:
    """Raises unless training can go on from that adapter with these settings."""
    from peft import PeftConfig

    with explained(name):
        stored: Any = PeftConfig.from_pretrained(name)
    if stored.peft_type != "LORA":
        raise InputError(f"{name} is no LoRA adapter: leave out lora.rank to tune all its weights")
    for key, asked, own in [
        ("rank", lora.rank, stored.r),
        ("alpha", lora.alpha, stored.lora_alpha),
        ("modules", _kinds(lora.modules), _kinds(stored.target_modules)),
    ]:
        if asked and asked != own:
            raise InputError(
                f"this adapter has lora.{key}={own}: go on with that, or export it and adapt anew"
            )


def _kinds(modules: str | Iterable[str]) -> list[str]:
    names = [modules] if isinstance(modules, str) else modules
    return sorted({name.rpartition(".")[2] for name in names})


def with_lora(model: PreTrainedModel, lora: LoraOptions, adapter: str | None = None) -> nn.Module:
    """Adds a new or a stored adapter to `model` in place, and returns peft's wrapper around it."""
    if lora.rank is None:
        return _for_text_only(model, model.requires_grad_())
    from peft import LoraConfig, PeftModel, get_peft_model

    if adapter:
        with explained(adapter):
            stored: Any = LoraConfig.from_pretrained(adapter)
            stored.lora_dropout = lora.dropout or stored.lora_dropout
            wrapper = PeftModel.from_pretrained(model, adapter, is_trainable=True, config=stored)
        return _for_text_only(model, wrapper)
    if model.name_or_path and (base := Path(model.name_or_path)).is_dir():
        model.name_or_path = str(base.resolve())  # the adapter must find its base from anywhere
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha or 2 * lora.rank,
        lora_dropout=lora.dropout,
        target_modules=lora.modules or "all-linear",
    )
    try:
        return _for_text_only(model, get_peft_model(model, config))
    except ValueError as error:
        raise InputError(f"lora.modules: {first_line(error)}") from error
