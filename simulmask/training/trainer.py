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
from simulmask.training.objectives.base import Objective
from simulmask.training.own_weights import OwnWeights

SHARDING_DEVICES = ("cuda",)  # where accelerate runs FSDP


class _Frozen(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.forward = module, module.__call__


class PackedTrainer(Trainer):
    """One loop and one optimiser, whatever the objective."""

    objective: Objective
    own: OwnWeights
    own_learning_rate: float

    def create_optimizer(self, *arguments: Any, **options: Any) -> Any:
        is_new, optimiser = self.optimizer is None, super().create_optimizer(*arguments, **options)
        if is_new and (weights := self.own.trained):
            group = {"lr": self.own_learning_rate, "weight_decay": self.args.weight_decay}
            optimiser.add_param_group({"params": weights, **group})
        return optimiser

    def _wrap_model(self, model: nn.Module, *arguments: Any, **options: Any) -> Any:
        """DDP refuses a frozen model, and the Trainer leaves alone one that is wrapped already."""
        if any(weight.requires_grad for weight in model.parameters()):
            return super()._wrap_model(model, *arguments, **options)
        return _Frozen(model)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Tensor]:
        """Also counts the terms of the step's loss, over all its passes and processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        count = sum(self.objective.count(batch["examples"]) for batch in batches)
        self.model_accepts_loss_kwargs = True  # so the Trainer leaves the scaling to that count
        return batches, self.accelerator.reduce(torch.tensor(count, device=device), "sum")

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        self.own.train()
        with self.objective.masked_pass.takeover():
            return super().training_step(*arguments, **options)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        loss = self.objective.loss(inputs["examples"], model)
        if not loss.requires_grad:
            raise InputError("the loss depends on no weight that is trained")
        # Gradients are averaged over the processes.
        return loss * self.accelerator.num_processes / num_items_in_batch

    def log(self, logs: dict[str, float], *arguments: Any, **options: Any) -> None:
        for name, value in self.objective.figures().items():
            mean = self.accelerator.reduce(torch.tensor(value, device=self.args.device), "mean")
            logs[name] = mean.item()
        super().log(logs, *arguments, **options)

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


def turn_dropout_off(model: nn.Module) -> None:
    """Evaluation mode would also turn gradient checkpointing off."""
    for module in model.modules():
        rates = (name for name in vars(module) if "dropout" in name or name == "layerdrop")
        for name in ["p"] if isinstance(module, nn.Dropout) else list(rates):
            if isinstance(getattr(module, name), float):
                setattr(module, name, 0.0)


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
    if text_config(model.config) is not model.config and not model.config.is_encoder_decoder:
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
        for module in model.requires_grad_().modules():
            if "Sinusoidal" in type(module).__name__:  # Marian's positions, which are not saved
                module.requires_grad_(False)
        return _for_text_only(model, model)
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
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha or 2 * lora.rank,
        lora_dropout=lora.dropout,
        target_modules=lora.modules or "all-linear",
    )
    try:
        return _for_text_only(model, get_peft_model(model, config))
    except ValueError as error:
        raise InputError(f"lora.modules: {first_line(error)}") from error
