"""Simultaneous translation with language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulmask.config.logits import Bias, Logits
from simulmask.errors import InputError
from simulmask.policies import (
    Action,
    Adaptive,
    AlignAtt,
    Answer,
    Confidence,
    Distribution,
    Draft,
    DraftChunk,
    HoldN,
    Learned,
    LocalAgreement,
    Lsg,
    Offline,
    Policy,
    Progress,
    Question,
    Ralcp,
    ReadWrite,
    Retranslate,
    Taf,
    WaitK,
)

if TYPE_CHECKING:
    from simulmask.alignment import align
    from simulmask.corpora.corpus import sample_sentences
    from simulmask.decoding.results import Chunk, Finished, Read, Tentative, Translation, Written
    from simulmask.decoding.search import Beam, Greedy, Sample, Search
    from simulmask.decoding.settings import Settings
    from simulmask.evaluation.run import evaluate
    from simulmask.models.language_model import LanguageModel
    from simulmask.models.loading import ModelCard
    from simulmask.models.setup import Setup
    from simulmask.models.weights import pack_weights
    from simulmask.report.report import Report, make_report
    from simulmask.runs.folder import load_run
    from simulmask.runs.run import Run
    from simulmask.scoring.metrics import Metric, Output, metric
    from simulmask.scoring.scores import Scores
    from simulmask.scoring.word_rates import AnticipationRate, HallucinationRate
    from simulmask.speech.recogniser import Listener, Recogniser, Recording
    from simulmask.speech.timed_words import TimedWords
    from simulmask.talks.talk import Talk
    from simulmask.text.prompt import Wording
    from simulmask.text.segmenter import Auto, Lines
    from simulmask.text.stop_criteria import StopTokenCriteria
    from simulmask.text.timed import Moment, TimedText
    from simulmask.tracing import trace
    from simulmask.training.exporting import export
    from simulmask.training.fine_tuning import Checkpoint, fine_tune
    from simulmask.training.losses import Batch, Loss
    from simulmask.training.methods import Method
    from simulmask.training.schedules import (
        AlignmentSchedule,
        ReadWriteSchedule,
        Schedule,
        UnevenSchedule,
        WaitKSchedule,
    )
    from simulmask.translator import Translator

__version__ = "0.3.0"

# Imported on first use, so that scoring and --help never wait for torch.
_HOMES = {
    "corpora.corpus": ["sample_sentences"],
    "alignment": ["align"],
    "cli.simuleval_agent": ["SimulEvalAgent"],  # needs SimulEval, so not in __all__
    "cli.simulstream_processor": ["SimulstreamProcessor"],  # likewise
    "decoding.results": ["Chunk", "Finished", "Read", "Tentative", "Translation", "Written"],
    "decoding.search": ["Beam", "Greedy", "Sample", "Search"],
    "decoding.settings": ["Settings"],
    "evaluation.run": ["evaluate"],
    "models.language_model": ["LanguageModel"],
    "models.loading": ["ModelCard"],
    "models.setup": ["Setup"],
    "models.weights": ["pack_weights"],
    "report.report": ["Report", "make_report"],
    "scoring.metrics": ["Metric", "Output", "metric"],
    "runs.run": ["Run"],
    "runs.folder": ["load_run"],
    "scoring.scores": ["Scores"],
    "scoring.word_rates": ["AnticipationRate", "HallucinationRate"],
    "speech.recogniser": ["Listener", "Recogniser", "Recording"],
    "speech.timed_words": ["TimedWords"],
    "talks.talk": ["Talk"],
    "text.prompt": ["Wording"],
    "text.segmenter": ["Auto", "Lines"],
    "text.stop_criteria": ["StopTokenCriteria"],
    "text.timed": ["Moment", "TimedText"],
    "tracing": ["trace"],
    "training.exporting": ["export"],
    "training.fine_tuning": ["Checkpoint", "fine_tune"],
    "training.losses": ["Batch", "Loss"],
    "training.methods": ["Method"],
    "training.schedules": [
        "AlignmentSchedule",
        "ReadWriteSchedule",
        "Schedule",
        "UnevenSchedule",
        "WaitKSchedule",
    ],
    "translator": ["Translator"],
}
_LAZY = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [
    "Action",
    "Adaptive",
    "AlignAtt",
    "AlignmentSchedule",
    "Answer",
    "AnticipationRate",
    "Auto",
    "Batch",
    "Beam",
    "Bias",
    "Checkpoint",
    "Chunk",
    "Confidence",
    "Distribution",
    "Draft",
    "DraftChunk",
    "Finished",
    "Greedy",
    "HallucinationRate",
    "HoldN",
    "InputError",
    "LanguageModel",
    "Learned",
    "Lines",
    "Listener",
    "LocalAgreement",
    "Logits",
    "Loss",
    "Lsg",
    "Method",
    "Metric",
    "ModelCard",
    "Moment",
    "Offline",
    "Output",
    "Policy",
    "Progress",
    "Question",
    "Ralcp",
    "Read",
    "ReadWrite",
    "ReadWriteSchedule",
    "Recogniser",
    "Recording",
    "Report",
    "Retranslate",
    "Run",
    "Sample",
    "Schedule",
    "Scores",
    "Search",
    "Settings",
    "Setup",
    "StopTokenCriteria",
    "Taf",
    "Talk",
    "Tentative",
    "TimedText",
    "TimedWords",
    "Translation",
    "Translator",
    "UnevenSchedule",
    "WaitK",
    "WaitKSchedule",
    "Wording",
    "Written",
    "align",
    "evaluate",
    "export",
    "fine_tune",
    "load_run",
    "make_report",
    "metric",
    "pack_weights",
    "sample_sentences",
    "trace",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
