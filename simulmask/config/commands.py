"""All the settings of each command, and of the Python call that does the same."""

from typing import Any

from simulmask.config.decoding import DecodingConfig
from simulmask.config.serving import Limits
from simulmask.config.task import LanguageOptions, TaskConfig
from simulmask.config.training import DecisionOptions, LoraOptions, TrainingData, TrainOptions
from simulmask.config.tuning import TuneOptions
from simulmask.corpora.evaluation_data import EvaluationData
from simulmask.corpora.options import AcceptOptions, DataOptions
from simulmask.declaring import REQUIRED, Config, OneOrMore, setting
from simulmask.errors import InputError
from simulmask.scoring.comet import Comet
from simulmask.scoring.options import Scoring

_ABOUT_FILE = "a file with the standing text"


class TrackingOptions(Config, prefix="wandb."):
    mode: str = setting("disabled", "how runs are logged", among=("disabled", "offline", "online"))
    project: str = setting("simulmask")
    entity: str | None = setting()
    group: str | None = setting(None, "null: in a sweep, its folder's name")


class _Writes(Config):
    overwrite: bool = setting(False, "lets the output replace an earlier one", free=True)


class _WritesFolder(_Writes):
    output_dir: str = setting(REQUIRED, "a folder; the same one resumes a run", free=True)


class _Repeats(Config):
    run: str | None = setting(None, "a run folder, whose settings become the defaults", free=True)


class InputConfig(Config, prefix="data."):
    source: str | None = setting(None, "text or subtitles; null: standard input")
    audio: str | None = setting(None, "a recording")
    catch_up: bool = setting(True, "sound that waits in a pipe is heard in one pass")


class TranslateConfig(_Writes, DecodingConfig):
    """Translate text, subtitles or speech as it arrives."""

    data: InputConfig = setting(InputConfig)
    about_file: str | None = setting(None, _ABOUT_FILE)
    output: str | None = setting(None, "a file; .srt and .vtt get subtitles; null: standard output")


class ServeConfig(DecodingConfig):
    """Run the streaming server and its demo page."""

    host: str = setting("127.0.0.1", "the address to listen on")
    port: int = setting(8000, "0: any free one", least=0, most=65535)
    token: str | None = setting("${oc.env:SIMULMASK_TOKEN,null}", "needed beyond loopback")
    origins: list[str] = setting(list, "other sites whose pages may connect")
    limits: Limits = setting(Limits)


class TraceConfig(_Repeats, DecodingConfig):
    """Show each READ, WRITE and rollback of one sentence."""

    sentence: int | None = setting(None, "an index into the run; null: standard input")
    about_file: str | None = setting(None, _ABOUT_FILE)


class EvalOptions(_Writes, Scoring):
    wandb: TrackingOptions = setting(TrackingOptions, free=True)


class EvalConfig(_WritesFolder, EvalOptions, _Repeats, DecodingConfig):
    """Translate a corpus and score quality and latency."""

    data: EvaluationData = setting(EvaluationData)
    about_file: str | None = setting(None, f"{_ABOUT_FILE}, or a folder with one per talk")
    comet: Comet = setting(Comet, free=True)


class TuneConfig(TuneOptions, EvalConfig):
    """Find a policy's best setting within a budget of lag."""


class _Local(TaskConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model.url:
            raise InputError("this needs the model's weights: leave model.url out")


class TrainConfig(_WritesFolder, _Local):
    """Fine-tune a model for streaming, or its READ/WRITE decision."""

    method: Any = setting(REQUIRED)
    schedule: Any = setting(REQUIRED)
    loss: Any = setting(REQUIRED)
    reward: Any = setting(None, "to optimise in place of the loss")
    teacher: str | None = setting(None, "writes the targets: self, a model, or settings of eval")
    parallel: Any = setting(dict, free=True)
    batch_size: int = setting(16, "pairs per step, over all processes", least=1)
    train: TrainOptions = setting(TrainOptions)
    lora: LoraOptions = setting(LoraOptions)
    decision: DecisionOptions = setting(DecisionOptions)
    data: TrainingData = setting(TrainingData)
    wandb: TrackingOptions = setting(TrackingOptions, free=True)
    then: OneOrMore = setting(None, "settings of eval, to run on the checkpoint", free=True)


class AdapterConfig(Config, prefix="model."):
    name: str = setting(REQUIRED, "an adapter")
    dtype: str = setting("float32", "of the saved weights")
    trust_remote_code: bool = setting(False)


class ExportConfig(_WritesFolder):
    """Merge an adapter into a whole model."""

    model: AdapterConfig = setting(AdapterConfig)
    device: str = setting("cpu")


class VerifyConfig(_Writes, _Local):
    """Check that training and streaming agree."""

    data: DataOptions = setting(DataOptions)
    tolerance: float = setting(1e-3, "the most by which a logit may differ", least=0)
    picture: str | None = setting(None, "a .png, .pdf or .svg file for the first pair's mask")


class AlignConfig(_Writes, LanguageOptions):
    """Align the words of a corpus, or of a run's output."""

    run: str | None = setting(None, "aligns its sources with its outputs; data is then more text")
    data: DataOptions = setting(DataOptions)
    aligner: Any = setting(REQUIRED)
    output: str = setting(REQUIRED, "a Pharaoh file")


class ReferenceConfig(AcceptOptions):
    reference: OneOrMore = setting(None, "files to score a log against")
    segments: str | None = setting(None, "MuST-C's YAML, for a log of whole talks")


class ScoreConfig(Scoring):
    """Score a run folder, or another system's log."""

    run: str = setting(REQUIRED, "a folder, or a log")
    output_dir: str | None = setting(None, "null: beside the log")
    data: ReferenceConfig = setting(ReferenceConfig)
    target_lang: str | None = setting(None, "for another system's log")
    alignment: str | None = setting(None, "of the output, for hallucination and anticipation rates")
    baseline: str | None = setting(None, "another run on the same sentences, to test against")
    comet: Comet = setting(Comet)


class ReportOptions(Scoring):
    title: str = setting("Simultaneous translation")
    quality: str = setting("BLEU", "the metric on the vertical axis")
    latency: str = setting("LAAL", "the metric on the horizontal axis")
    at: list[float] = setting(list, "latencies at which to compare quality; empty: round ones")
    join: OneOrMore = setting(
        list, "patterns such as 'mine-*': the runs that match one form a curve"
    )
    over: OneOrMore = setting("seed", "runs that differ only in these are shown as mean and spread")
    target_lang: OneOrMore = setting(
        None, "of other systems' logs; each takes the first in its script"
    )
    browse: int = setting(2000, "sentences that the page holds per test set", least=0)


class ReportConfig(ReportOptions):
    """Make a page, figures and tables from finished runs."""

    runs: OneOrMore = setting(REQUIRED, "a log, a folder that is searched for them, or [a list]")
    output_dir: str | None = setting(None, "null: the first of them")
    baseline: str | None = setting(None, "the run to test the others against; null: the best")
    data: ReferenceConfig = setting(ReferenceConfig)


# A command's groups are in conf/<name>.yaml, and its code is `run` in simulmask.cli.<name>.
COMMANDS: dict[str, type[Config]] = {
    "eval": EvalConfig,
    "tune": TuneConfig,
    "translate": TranslateConfig,
    "serve": ServeConfig,
    "score": ScoreConfig,
    "report": ReportConfig,
    "train": TrainConfig,
    "export": ExportConfig,
    "align": AlignConfig,
    "trace": TraceConfig,
    "verify": VerifyConfig,
}
