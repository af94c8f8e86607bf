"""From settings to objects. Cheap checks come first, and torch is imported only when needed."""

import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from simulmask.cli.conf_folder import CONFIG_DIR
from simulmask.config.decoding import DecodingConfig, OutputOptions
from simulmask.config.task import ModelConfig, PresetConfig, PromptConfig, TaskConfig
from simulmask.corpora.glossary import read_glossary
from simulmask.corpora.options import listed
from simulmask.errors import InputError, summary, users_traceback
from simulmask.media.sound_blocks import NEEDS_SOUND
from simulmask.nested import leaves
from simulmask.policies import Policy
from simulmask.runs.folder import RunFolder
from simulmask.runs.own_metrics import check_names
from simulmask.scoring.metrics import Metric, as_metrics
from simulmask.speech.recogniser import Recogniser
from simulmask.speech.stepping import SteppedRecogniser
from simulmask.text.languages import Language
from simulmask.text.prompt import Wording
from simulmask.text.segmenter import Auto, Lines, Segmenter
from simulmask.warning import warn

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.translator import Translator

T = TypeVar("T")
Decoding = TypeVar("Decoding", bound=DecodingConfig)


def component(name: str, settings: Any, kind: type[T]) -> T:
    """Build the class that `settings._target_` names, which may live in the current folder."""
    with _users_code(name, settings):
        built = instantiate(settings, _convert_="all")
    if not isinstance(built, kind):
        raise InputError(f"{name}._target_ must name a subclass of {kind.__name__}")
    return built


def function(name: str, settings: Any) -> Any:
    """As `component`, where a plain function will do too: it gets the other keys as keywords."""
    settings = {"_target_": settings} if isinstance(settings, str) else settings
    with _users_code(name, settings):
        found = instantiate({"_target_": "hydra.utils.get_object", "path": settings["_target_"]})
        if isinstance(found, type) or len(settings) > 1:
            return instantiate(settings, _convert_="all", _partial_=not isinstance(found, type))
    return found


def metrics(given: Any) -> list[Metric]:
    each = given if isinstance(given, list) else [given]
    built = as_metrics([function("metrics", named) for named in each if named is not None])
    check_names(built)
    return built


@contextmanager
def _users_code(name: str, settings: Any) -> Iterator[None]:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if not isinstance(settings, Mapping) or "_target_" not in settings:
        raise InputError(f"{name} needs a _target_")
    try:
        yield
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__ and isinstance(cause, InstantiationException | ImportError):
            cause = cause.__cause__
        print(users_traceback(cause) or "", end="", file=sys.stderr)
        is_own = isinstance(cause, ModuleNotFoundError) and not users_traceback(cause)
        hint = "; a module of yours must be in the current folder or on PYTHONPATH" * is_own
        raise InputError(f"{name}: {summary(cause)}{hint}") from error


def check_settings(config: DecodingConfig) -> Policy:
    """What can be refused without torch or the hub. Gives the policy."""
    policy = component("policy", config.policy, Policy)
    segmenter(config)
    return policy


def segmenter(config: DecodingConfig, *, is_timed: bool = False) -> Segmenter:
    if config.segment is None:
        return Auto() if is_timed else Lines()
    return component("segment", config.segment, Segmenter)


def with_recogniser(config: Decoding, setup: "Setup") -> Decoding:
    """With the default named: Parakeet, unless the language or a setting calls for Whisper."""
    from simulmask.speech.parakeet import Parakeet

    if config.recogniser is not None or setup.family.hears:
        return config
    if config.speech.differ_beyond("step") or not Parakeet().knows(setup.task.source):
        return replace(config, speech=replace(config.speech, model=config.speech.whisper))
    shipped = yaml.safe_load((CONFIG_DIR / "recogniser" / "parakeet.yaml").read_bytes())
    return replace(config, recogniser=shipped)


def recogniser(config: DecodingConfig, setup: "Setup") -> Recogniser:
    from simulmask.speech.streaming_whisper import StreamingWhisper

    if setup.family.hears:
        return _utterances(config)
    config, task, glossary = with_recogniser(config, setup), setup.task, config.logits.glossary
    pairs = read_glossary(glossary, task.source, task.target) if glossary else []
    terms = [term for term, _ in pairs]
    if config.recogniser is None:
        return StreamingWhisper.of(config.speech, config.device, terms)
    if config.speech.differ_beyond("step"):
        warn("of the speech settings, only speech.step holds for another recogniser")
    built = component("recogniser", config.recogniser, Recogniser)
    if isinstance(built, SteppedRecogniser):
        return replace(built, step=config.speech.step, device=config.device, terms=terms)
    return built


def _utterances(config: DecodingConfig) -> Recogniser:
    from simulmask.speech.utterances import Utterances

    if config.recogniser or config.segment or config.logits.glossary:
        raise InputError("a model that hears takes no recogniser, segment or glossary")
    if config.speech.differ_beyond("step", "pause", "window"):
        raise InputError("a model that hears takes only speech.step, .pause and .window")
    return Utterances(config.speech)


# The last card and weights loaded, by what they were loaded from, for a sweep's settings to share.
_CARDS: dict[Hashable, "ModelCard"] = {}
_WEIGHTS: dict[Hashable, "PreTrainedModel"] = {}


def forget_models() -> None:
    _CARDS.clear()
    _WEIGHTS.clear()


def _latest(kept: dict[Hashable, T], key: Hashable, load: Callable[[], T]) -> T:
    if key not in kept:
        kept.clear()  # before the next one needs the room
        kept[key] = load()
    return kept[key]


def card(model: ModelConfig) -> "ModelCard":
    from simulmask.models.loading import ModelCard

    quieten_transformers()
    name, options = model.path, model.card_options
    return _latest(_CARDS, (name, str(options)), lambda: ModelCard.load(name, **options))


def languages(config: TaskConfig) -> tuple[Language, Language]:
    """The model is looked at only if the settings leave them open."""
    source, target = _language_codes(config)
    if source and target:
        return Language.from_code(source), Language.from_code(target)
    return card(config.model).languages(source, target)


def with_source_found(
    config: Decoding,
    name: str,
    find: Callable[[tuple[Language, Language]], Language | None],
    *,
    is_speech: bool = False,
) -> Decoding:
    """Unless one is named, `find` may give another source language than that of the pair."""
    from simulmask.models.source_language import setup_for_found

    if _language_codes(config)[0] or card(config.model).names_its_source:
        return config
    if not (found := find(pair := languages(config))):
        return config
    changed = replace(config, source_lang=found.code)

    def resolve(_: object) -> "Setup":
        return setup(changed, config.cache, has_sound=is_speech)

    setup_for_found(found, name, pair, resolve, is_speech=is_speech)
    return changed


def with_spoken_language(config: Decoding, name: str, recordings: Sequence[str]) -> Decoding:
    """Another recogniser's user is not made to fetch Whisper for it."""
    if config.recogniser is not None:
        return config
    from simulmask.speech.spoken_language import another_spoken_language

    def find(pair: tuple[Language, Language]) -> Language | None:
        hears = card(config.model).admission.family.hears
        judge = config.model.path if hears else config.speech.whisper
        return another_spoken_language(recordings, pair[0], judge, config.device)

    return with_source_found(config, name, find, is_speech=True)


def task(config: TaskConfig) -> dict[str, Any]:
    """Keywords for a `Setup`: as given, else from the model's preset."""
    preset = _preset(config.model)
    source, target = _language_codes(config)
    wording = _wording(config.prompt, config).or_else(**vars(_wording(preset.prompt, config)))
    return config.setup_keywords | {"source_lang": source, "target_lang": target, "prompt": wording}


def _preset(model: ModelConfig) -> PresetConfig:
    return model.preset if model.preset.name == model.name else PresetConfig()


def _language_codes(config: TaskConfig) -> tuple[str | None, str | None]:
    preset = _preset(config.model)
    return config.source_lang or preset.source_lang, config.target_lang or preset.target_lang


def _wording(prompt: PromptConfig, config: TaskConfig) -> Wording:
    given = {key: value for key, value in asdict(prompt).items() if value not in (None, {})}
    for key in given.keys() & {"template", "system", "answer"}:
        given[key] = _with_line_breaks(given[key])
    if "stop" in given:
        given["stop"] = list(map(_with_line_breaks, listed(given["stop"])))
    if isinstance(given.get("examples"), str):
        given["examples"] = read_glossary(given["examples"], *languages(config))
    return Wording(**given)


def _with_line_breaks(text: str) -> str:
    """They are hard to type in a shell."""
    return text.replace("\\n", "\n")


def setup(config: TaskConfig, cache: str, *, has_sound: bool = False) -> "Setup":
    from simulmask.models.setup import Setup

    if card(config.model).admission.family.hears and not has_sound:
        raise InputError(NEEDS_SOUND)
    asked, preset = task(config), _preset(config.model)
    if cache == "auto":
        cache = preset.cache or cache
    if cache == preset.cache:
        asked["positions"] = asked["positions"] or preset.positions
    setup = Setup.resolve(card(config.model), cache=cache, **asked)
    if config.policy["_target_"].startswith("simulmask."):  # a user's may read any
        for name in config.fields.keys() - {*setup.task.wording.field_names}:
            warn(f"fields.{name} is not in the prompt")
    return setup


def about_path(name: str | None) -> Path | None:
    """The `about_file` of a command that has one talk."""
    if not name:
        return None
    if (path := Path(name).expanduser()).is_dir():
        raise InputError("there is one talk, so about_file must be a file, not a folder")
    return path


def setup_as_in(run: str | None, config: DecodingConfig, *, has_sound: bool = False) -> "Setup":
    """With the default prompts of a stored run, if one is named."""
    from simulmask.evaluation.identity import prompted_as_stored

    record = RunFolder.at(run).record() if run else {}
    record.pop("prompt", None)  # other settings may have been changed, so only the edition counts
    return prompted_as_stored(setup(config, config.cache, has_sound=has_sound), record)


def translator(config: DecodingConfig, setup: "Setup") -> "Translator":
    from simulmask.decoding.search import Search
    from simulmask.models.hardware import keep_freed_memory
    from simulmask.models.loading import load_weights
    from simulmask.translator import Translator

    def weights(name: str, card: "ModelCard", **how: Any) -> "PreTrainedModel":
        key = name, config.model.ignore_checkpoint, str(how)
        return _latest(_WEIGHTS, key, lambda: load_weights(name, card, **how))

    processors = [function("logits.processors", named) for named in config.logits.processors]
    settings = OutputOptions.take_from(vars(config).copy()) | {
        "policy": component("policy", config.policy, Policy),
        "search": component("search", config.search, Search),
        "logits": replace(config.logits, processors=processors),
    }
    loaded = Translator.load(config, setup, settings, weights)
    keep_freed_memory()
    return loaded


def named_files(config: Any) -> list[Path]:
    """Every file that a setting names, which makes it an input."""
    texts = (value for _, value in leaves(asdict(config)) if isinstance(value, str))
    return [Path(name) for name in map(os.path.expanduser, texts) if os.path.isfile(name)]


def quieten_transformers() -> None:
    """Its advice concerns `generate()`, and its bar for reading weights only flickers."""
    from huggingface_hub.utils import enable_progress_bars
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if sys.stderr.isatty():
        enable_progress_bars()  # downloads do take time
