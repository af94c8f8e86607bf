# The names that `simulmask` exports.
# ruff: noqa: F401
from .alignment import align
from .cli.simuleval_agent import SimulEvalAgent
from .cli.simulstream_processor import SimulstreamProcessor
from .config.logits import Bias, Logits
from .corpora.corpus import sample_sentences
from .decoding.results import Chunk, Finished, Read, Tentative, Translation, Written
from .decoding.rollout import Rollout
from .decoding.search import Beam, Greedy, Sample, Search
from .decoding.settings import Settings
from .errors import InputError
from .evaluation.run import evaluate
from .evaluation.tuning import tune
from .models.language_model import LanguageModel
from .models.loading import ModelCard
from .models.setup import Setup
from .models.weights import pack_weights
from .policies import (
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
    Markers,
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
from .policies.decision import Decision, Drafts
from .report.report import Report, make_report
from .runs.folder import load_run
from .runs.run import Run
from .scoring.metrics import Metric, Output, metric
from .scoring.scores import Scores
from .scoring.word_rates import AnticipationRate, HallucinationRate
from .speech.ctc_window import CtcWindow
from .speech.nemotron import Nemotron
from .speech.parakeet import Parakeet
from .speech.recogniser import Listener, Recogniser, Recording
from .speech.timed_words import TimedWords
from .talks.talk import Talk
from .text.prompt import Wording
from .text.segmenter import Auto, Lines
from .text.stop_criteria import StopTokenCriteria
from .text.timed import Moment, TimedText
from .tracing import trace
from .training.exporting import export
from .training.fine_tuning import Checkpoint, fine_tune
from .training.losses import Batch, Loss
from .training.methods import Method
from .training.rewards import QualityLessLag
from .training.schedules import (
    AlignmentSchedule,
    ReadWriteSchedule,
    Schedule,
    UnevenSchedule,
    WaitKSchedule,
)
from .translator import Translator

__version__: str
