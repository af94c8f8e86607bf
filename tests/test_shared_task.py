"""Segment files, other systems' logs of whole talks, recognisers, and simulstream as the driver."""

import json
import logging
import random
import sys
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from omnisteval.alignment import Word
from omnisteval.data import fix_emission_ca
from simulstream.metrics.readers import LogReader, YamlReferenceReader
from simulstream.metrics.stats import NormalizedErasure
from tokenizers.pre_tokenizers import ByteLevel

from simulmask import InputError, Listener, Recogniser, TimedText, TimedWords, load_run
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.scoring.instances import read_instances
from tests.support.runs import outcome

SEGMENTS = "- {wav: a.wav, offset: 1.0, duration: 2}\n- {wav: a.wav, offset: 8, duration: 4.0}\n"
REFERENCE = "Bonjour à tous\nNous voilà\n"
SCORE = "data.segments=seg.yaml", "data.reference=ref"
SPM = SimpleNamespace(detokenizer_type="simuleval", latency_unit="spm")


@pytest.fixture(autouse=True)
def files(simulmask):
    Path("seg.yaml").write_text(SEGMENTS)
    Path("ref").write_text(REFERENCE, encoding="utf-8")


def write_lines(name, *records):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{json.dumps(one)}\n" for one in records))


def write_talk(name="talk/instances.log", **changes):
    talk = {"index": 0, "source": ["wavs/a.wav"], "source_length": 12000}
    talk |= {"prediction": "Bonjour à tous Nous voilà", "delays": [2000, 3000, 4000, 10000, 12000]}
    write_lines(name, talk | changes)


def step(seconds, added, deleted=(), number=0):
    times = {"id": number, "total_audio_processed": seconds, "computation_time": 0.25}
    return times | {"generated_tokens": list(added), "deleted_tokens": list(deleted)}


def scored(name="talk", **more):
    return load_run(name, segments="seg.yaml", references="ref", **more)


def test_a_worked_example(simulmask):
    """The first line lags by 1000 and 2000 - 2000 / 3; the second by 2000 and 4000 - 2000."""
    write_talk()
    assert simulmask("score", "run=talk", *SCORE, "resegment=SOFT", "output_dir=out").status == 0
    scores = json.loads(Path("out/scores.json").read_text())
    assert scores["StreamLAAL"] == pytest.approx(((1000 + 4000 / 3) / 2 + 2000) / 2)
    assert scores["LongYAAL"] == pytest.approx(((1000 + 4000 / 3 + 5000 / 3) / 3 + 2000) / 2)
    assert scores["chrF"] == 100
    assert simulmask("report", "runs=talk", *SCORE, "latency=LongYAAL").status == 0


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SEGMENTS.replace("\n", "\r\n\r\n"),
        "# dev\n"
        + SEGMENTS.upper().replace("A.WAV", "'C:\\\\sound\\\\a.flac'").replace(".flac", ".wav"),
        SEGMENTS.replace("a.wav", "a"),
        json.dumps([{"wav": "a.wav", "offset": a, "duration": b} for a, b in [(1, 2), (8, 4)]]),
        "- wav: a.wav\n  offset: 1\n  duration: 2\n- wav: a.wav\n  offset: 8e0\n  duration: '4'\n",
    ],
)
def test_segment_files_as_people_save_them(text):
    Path("seg.yaml").write_text(text, encoding="utf-8", newline="")
    (found,) = SegmentTimes.read("seg.yaml").segments_of(["wavs/a.wav"], ["ref"])
    assert [one["span"] for one in found] == [[1000, 3000], [8000, 12000]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a list"),
        ("- {wav: a.wav, offset: 1", "seg.yaml, line"),
        (SEGMENTS.replace("duration: 2", "length: 2"), "entry 1 has no duration"),
        (SEGMENTS.replace("8", "-8"), "entry 2: offset"),
        (SEGMENTS.replace("a.wav", "b.wav"), "does not name the recording wavs/a.wav"),
        (SEGMENTS * 2, "4 lines but ref has 2"),
    ],
)
def test_bad_segment_files(text, cause):
    write_talk()
    Path("seg.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        scored()


def test_accumulated_computing_is_corrected_as_omnisteval_does_and_other_is_left():
    delays, elapsed = [2000, 3000, 4000, 10000, 12000], [2500, 4400, 5400, 13000, 15100]
    write_talk(elapsed=elapsed)
    words = [Word("", None, *pair) for pair in zip(delays, elapsed, strict=True)]
    run = scored()
    assert run.logged[0].elapsed == [one.emission_ca for one in fix_emission_ca(words)] != elapsed
    assert "corrected" in run.scores.signatures["timing"]
    write_talk(elapsed=(own := [2500, 3100, 4700, 10200, 12300]))
    assert scored().logged[0].elapsed == own


@pytest.mark.parametrize("seed", range(8))
def test_a_simulstream_log_is_read_as_simulstream_reads_it(seed):
    chance, records, tokens = random.Random(seed), [{"model_loading_time": 1}], [[], []]
    records += [{"id": one, "metadata": {"wav_name": f"x/{one}.wav"}} for one in (0, 1)]
    for second in range(1, 40):
        own = tokens[number := second % 2]
        kept = max(len(own) - chance.choice([0, 0, 1, 3]), 0)
        added = chance.choices(["▁la", "▁mai", "son", "."], k=chance.randrange(4))
        records.append(step(second, added, own[kept:], number))
        own[kept:] = added
    write_lines("log.jsonl", *records)
    run, theirs = load_run("log.jsonl"), LogReader(SPM, "log.jsonl")
    for ours in run.logged:
        other = theirs.final_outputs_and_latencies()[Path(ours.recording).stem]
        assert ours.prediction == other.final_text
        assert ours.delays == pytest.approx(1000 * np.array(other.ideal_delays))
        assert ours.elapsed == pytest.approx(1000 * np.array(other.computational_aware_delays))
    assert run.scores["erasure"] == pytest.approx(NormalizedErasure().compute(theirs))


@pytest.mark.parametrize(
    "tokens",
    [
        ["Nous", "voilà"],
        [" Nous", " vo", "ilà"],
        ["Nous", *ByteLevel(add_prefix_space=False).pre_tokenize_str(" voilà")[0][0]],
    ],
)
def test_other_ways_to_mark_a_space(tokens):
    steps = (step(second, [one]) for second, one in enumerate(tokens, start=1))
    write_lines("log.jsonl", {"id": 0, "metadata": {"wav_name": "a.wav"}}, *steps)
    (logged,) = load_run("log.jsonl").logged
    assert (logged.prediction, logged.delays) == ("Nous voilà", [1000, 1000 * len(tokens)])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (step(1, [], ["▁x"]), "line 2: it deletes"),
        (step(1, ["▁x"], number=5), "line 2: no earlier line"),
        ({"id": 0, "total_audio_processed": 1}, "line 2: 'computation_time' is missing"),
        (step(1, list("今天天气很好，我们出去走走吧。")), "set target_lang"),
    ],
)
def test_bad_simulstream_logs(record, cause):
    write_lines("log.jsonl", {"id": 0, "metadata": {"wav_name": "a.wav"}}, record)
    with pytest.raises(InputError, match=cause):
        load_run("log.jsonl")


SPOKEN = [("Good", 1.0), ("day,", 1.5), ("all.", 2.25), ("Here", 8.5), ("we", 9.5), ("are.", 11.5)]


@pytest.fixture
def heard(small):
    soundfile.write("a.wav", np.zeros(round(12.3 * 16000)), 16000)
    Path("words.ctm").write_text("".join(f"a 1 {start} 0.5 {word}\n" for word, start in SPOKEN))
    return [*small, "recogniser=timed_words", "recogniser.file=words.ctm"]


def test_timed_words_as_a_spreadsheet_saves_them(heard):
    rows = "".join(
        f"{word};{start};{start + 0.5}\r\n".replace(".5", ",5") for word, start in SPOKEN
    )
    Path("words.csv").write_text(
        f"\ufeffMy words\r\nWord;Start;End\r\n\r\n{rows}", encoding="utf-8"
    )
    assert TimedWords("words.csv").words() == TimedWords("words.ctm").words("sound/a.flac")
    Path("words.ctm").write_text("a 1 soon 0.5 Good\n")
    with pytest.raises(InputError, match="line 1: 'soon'"):
        TimedWords("words.ctm")


class Counter(Recogniser, Listener):
    def listener(self, recording):
        self.language, self.samples = recording.language.name, 0
        return self

    def feed(self, samples):
        self.samples += len(samples)
        return []

    def close(self):
        return [TimedText(f"{self.samples} {self.language} ")]


def test_a_recogniser_of_ones_own(simulmask, heard, small):
    own = "recogniser=custom", f"recogniser._target_={__name__}.Counter"
    assert simulmask("eval", *small, *own, "data.audio=a.wav", "output_dir=run").status == 0
    assert read_instances(Path("run/instances.log"))[0].transcript == "196800 English"


@pytest.mark.parametrize(
    ("settings", "lags"),
    [
        # Words settle 500, 1000, 2000 and 1000, 2000, 4000 ms into segments of 2 and 4 seconds.
        (SCORE, {"recogniser_LongYAAL": pytest.approx((500 + 2500 / 3) / 2, abs=1)}),
        ((*SCORE, "segment=lines"), {"recogniser_LAAL": pytest.approx((500 + 1000) / 2, abs=1)}),
        ((), {}),
    ],
)
def test_a_transcript_scores_the_recogniser(simulmask, heard, settings, lags):
    Path("en").write_text("good day all\nHere they are!\n")
    run = "eval", *heard, *settings, "data.audio=a.wav", "speech.step=0.5", "output_dir=run"
    assert "16.7   % word errors" in simulmask(*run, "data.transcript=en").out
    stored = json.loads(Path("run/scores.json").read_text())
    for scores in stored, load_run("run").scores:
        own = {name: scores[name] for name in scores if name.startswith("recogniser_")}
        assert own == {"recogniser_WER": pytest.approx(100 / 6), **lags}
    Path("en").write_text("Good day, all.\nHere we are.\n")
    assert "the transcript" in simulmask(*run, "data.transcript=en").err


@pytest.mark.parametrize("source", ["data.audio=.", "data.source=en"])
def test_segment_by_segment_with_context_resumes_to_the_same_result(simulmask, heard, source):
    Path("en").write_text("Good day, all.\nHere we are.\n")
    run = "eval", *heard, source, *SCORE, "segment=lines"
    assert simulmask(*run, "output_dir=apart").status == 0
    run += "segment.context=1", "output_dir=run"
    assert simulmask(*run).status == 0
    (apart, _), (logged, _) = outcome("apart"), outcome("run")
    assert [one.transcript or one.source for one in logged] == ["Good day, all.", "Here we are."]
    lengths = [one.source_ms[-1] if one.source_ms else one.source_length for one in logged]
    assert lengths == [2000, 4000]
    assert logged[0].prediction == apart[0].prediction
    Path("run/instances.log").write_text(f"{logged[0].to_json()}\n")
    assert simulmask(*run).status == 0
    assert outcome("run")[0] == logged


def test_a_transcript_is_timed_by_its_segments(simulmask, small):
    Path("en").write_text("Good day, all.\nHere we are.\n")
    run = "eval", *small, "data.source=en", *SCORE, "segment=auto", "output_dir=run"
    assert simulmask(*run, "resegment=soft").status == 0
    (logged,), scores = outcome("run")
    assert (logged.source_ms[2], logged.source_ms[-1]) == (3000, 12000)
    assert [one["span_ms"] for one in logged.segments] == [[1000, 3000], [8000, 12000]]
    assert load_run("run").scores.signatures["segments"].startswith("soft")
    assert scores["StreamLAAL_ms"] > 0


@pytest.fixture
def simulstream(monkeypatch):
    """Its modules set up logging for the whole process."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setitem(sys.modules, "comet", Mock())  # imported with every scorer of quality
    from simulstream import inference

    monkeypatch.setattr(inference.METRICS_LOGGER, "handlers", [])
    inference.METRICS_LOGGER.setLevel(logging.INFO)
    return inference


@pytest.mark.parametrize("policy", ["policy.k=1", "policy=retranslate"])
def test_simulstream_runs_our_processor_and_its_scores_are_ours(
    simulmask, simulstream, heard, policy
):
    from simulstream.metrics.scorers.latency import LatencyScoringSample
    from simulstream.metrics.scorers.latency.stream_laal import StreamLaal
    from simulstream.metrics.scorers.quality import QualityScoringSample
    from simulstream.metrics.scorers.quality.sacrebleu import SacreBLEUScorer

    settings = ["model.dtype=float32", *heard[-2:], policy]
    config = {"type": "simulmask.SimulstreamProcessor", "speech_chunk_size": 0.5}
    Path("processor.yaml").write_text(json.dumps(config | {"settings": settings}))
    Path("list").write_text("a.wav\n")
    Path("ref").write_text("Guten Tag, Ihnen allen.\nHier sind wir.\n")
    files = {"wav_list_file": "list", "metrics_log_file": "log.jsonl"}
    simulstream.main(
        Namespace(speech_processor_config="processor.yaml", src_lang="en", tgt_lang="de", **files)
    )
    run = "eval", *settings, "target_lang=de", "speech.step=0.5", "data.audio=a.wav", *SCORE
    assert simulmask(*run, "output_dir=run").status == 0

    log = LogReader(SPM, "log.jsonl")
    output = log.final_outputs_and_latencies()["a"]
    references = YamlReferenceReader("seg.yaml", "ref").references["a"]
    options = Namespace(latency_unit="word", tokenizer="13a")
    lag = StreamLaal(options).score([LatencyScoringSample("a", output, references)])
    texts = [one.content for one in references]
    bleu = SacreBLEUScorer(options).score([QualityScoringSample("a", output.final_text, texts)])
    erasure = NormalizedErasure().compute(log)
    assert bleu > 10
    assert (erasure > 0) == ("retranslate" in policy)
    for ours in (load_run("run").scores, scored("log.jsonl").scores):
        expected = pytest.approx([bleu, 1000 * lag.ideal_latency, erasure])
        assert [ours["BLEU"], ours["StreamLAAL"], ours.get("erasure", 0)] == expected
    assert ours["StreamLAAL_CA"] == pytest.approx(1000 * lag.computational_aware_latency)
