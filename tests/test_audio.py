"""Sound from files and streams of every format."""

import os
import sys
from io import BytesIO
from pathlib import Path
from threading import Thread

import av
import numpy as np
import pytest
import soundfile

from simulmask import InputError
from simulmask.corpora.segment_times import SegmentTimes
from simulmask.corpora.spoken import list_recordings
from simulmask.media.audio import RATE, Resampler, audio_blocks, check_recording
from simulmask.text.timed import Moment

CODECS = {
    "a.wav": "pcm_s16le",
    "a.flac": "flac",
    "a.aiff": "pcm_s16be",
    "a.mp3": "libmp3lame",
    "a.ogg": "libopus",
    "a.m4a": "aac",
    "a.mp4": "aac",
    "a.webm": "libopus",
    "a.mkv": "flac",
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(seconds, rate=RATE):
    """A rising tone, so that no stretch is like another."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 30 * times) * times)).astype("float32")


def write(name, seconds=4, *, rate=48000, picture=0, late=0, **options):
    """`picture`: seconds of video. The sound begins `late` seconds after it."""
    with av.open(name, "w", options=options) as file:
        video = file.add_stream("mpeg4", rate=5, width=16, height=16) if picture else None
        sound = file.add_stream(CODECS[name], rate=rate, layout="mono") if seconds else None
        if video:
            for _ in range(5 * picture):
                file.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "uint8"))))
            file.mux(video.encode())
        if sound:
            frame = av.AudioFrame.from_ndarray(sweep(seconds, rate)[None], "flt", "mono")
            frame.rate, frame.pts = rate, late * rate
            file.mux([*sound.encode(frame), *sound.encode()])
    return Path(name).read_bytes()


def read(name, clip=None):
    return np.concatenate(list(audio_blocks(name, 0.3, clip)))


@pytest.fixture
def pipe(monkeypatch):
    """Standard input's other end."""
    reading, writing = os.pipe()
    with open(reading) as ours, open(writing, "wb") as theirs:
        monkeypatch.setattr(sys, "stdin", ours)
        yield theirs


def send(pipe, data):
    Thread(target=lambda: (pipe.write(data), pipe.close()), daemon=True).start()


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.WAV", 96000, 6, "FLOAT"),
        ("a.flac", 44100, 2, "PCM_24"),
        ("a.mp3", 48000, 2, None),
        ("a.ogg", 22050, 1, None),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, rate, channels, subtype):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    soundfile.write(tmp_path / name, np.stack([tone] * channels, 1), rate, subtype)
    heard = np.concatenate(list(audio_blocks(str(tmp_path / name), 0.3)))
    expected = 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
    assert len(heard) == pytest.approx(len(expected), abs=320 * name.endswith(".ogg"))  # padding
    assert np.abs(heard[: len(expected)] - expected)[800:-800].max() < 0.05


@pytest.mark.parametrize("content", [b"", b"Just some text.", b"RIFF\x24\0\0\0WAVEfmt ", None])
@pytest.mark.parametrize("command", ["translate", "eval"])
def test_a_broken_recording_gets_one_line(simulmask, monkeypatch, command, content):
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    if content is not None:
        Path("talk.wav").write_bytes(content)
    outcome = simulmask(command, "data.audio=talk.wav")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "cannot read talk.wav" in outcome.err


def test_a_recording_without_samples_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", [], RATE)
    with pytest.raises(InputError, match="holds no sound"):
        check_recording(str(tmp_path / "a.wav"))


@pytest.mark.parametrize("gains", [(1, -1), (0, 1, -1), (1, -0.9, 0.9, -1)])
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, gains):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)
    soundfile.write(tmp_path / "a.wav", np.outer(tone, gains), RATE)
    heard = np.concatenate(list(audio_blocks(str(tmp_path / "a.wav"), 0.3)))
    assert np.abs(heard - np.abs(gains).mean() * tone).max() < 1e-3


@pytest.mark.parametrize("name", CODECS)
def test_a_recording_is_read_whole_and_its_clips_are_exact(name):
    write(name, picture=6 * (name in ("a.mp4", "a.mkv")))
    whole = read(name)
    assert len(whole) / RATE == pytest.approx(4, abs=0.025)  # AAC fills its last packet
    assert np.corrcoef(whole[: 4 * RATE], sweep(4))[0, 1] > 0.99
    clip = read(name, Moment(2.5, 3.25))
    assert len(clip) == 12000
    assert np.abs(clip - whole[40000:52000])[50:-50].max() < 0.01
    with pytest.raises(InputError, match="ends before 9 s"):
        read(name, Moment(9, 10))


def test_blocks_have_the_length_asked_for():
    write("a.wav", 1, rate=RATE)
    assert [len(block) for block in audio_blocks("a.wav", 0.3)] == [4800, 4800, 4800, 1600, 0]


def test_resampling_does_not_depend_on_the_blocks():
    resample, sound = Resampler(44100), sweep(1, 44100)
    blocks = [*map(resample, np.split(sound, [1, 1, 7, 3000])), resample(sound[:0], last=True)]
    assert np.array_equal(np.concatenate(blocks), Resampler(44100)(sound, last=True))
    assert sum(map(len, blocks)) == RATE


def test_sound_that_starts_late_keeps_the_times_of_its_picture():
    write("a.mkv", 1, picture=5, late=3)
    assert np.abs(read("a.mkv") - np.pad(sweep(1), (3 * RATE, 0)))[:-50].max() < 0.02


def test_an_mp3_that_does_not_state_its_length_is_read_whole():
    write("a.mp3", write_xing="0")
    assert len(read("a.mp3")) / RATE == pytest.approx(4, abs=0.06)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "rate"), [("a.mp3", 48000), ("a.mp3", 22050), ("a.ogg", 48000)])
def test_joined_files_are_read_to_the_end(name, rate):
    Path(name).write_bytes(write(name, 2) + write(name, 3, rate=rate))
    assert len(read(name)) / RATE == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.m4a", "a.webm", "a.mkv"])
def test_a_file_that_is_cut_short_gives_its_sound_and_then_says_so(name, is_piped, pipe):
    data = write(name, **{"movflags": "faststart"} if name == "a.m4a" else {})
    Path(name).write_bytes(data := data[: len(data) * 3 // 5])
    if is_piped:
        send(pipe, data)
    blocks = []
    with pytest.raises(InputError, match=r"past 2\.\d s: the file breaks off"):
        blocks.extend(audio_blocks("-" if is_piped else name, 1))
    assert sum(map(len, blocks)) / RATE == pytest.approx(2.4, abs=0.35)


def test_damage_within_a_file_is_named_and_shifts_no_times():
    data = write("a.m4a")
    Path("a.m4a").write_bytes(data[:9000] + bytes(4000) + data[13000:])
    with pytest.warns(UserWarning, match=r"a.m4a is damaged at 1\.\d s"):
        heard = read("a.m4a")
    assert np.median(np.abs(heard[: 4 * RATE] - sweep(4))[3 * RATE :]) < 0.01


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_with_a_placeholder_for_its_length_is_whole(size, pipe):
    soundfile.write(file := BytesIO(), sweep(1), RATE, format="WAV")
    data = bytearray(file.getvalue())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    Path("a.wav").write_bytes(data)
    send(pipe, data)
    assert len(read("a.wav")) == len(read("-")) == RATE


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.ogg", "a.webm"])
def test_a_stream_is_heard_before_it_ends(name, pipe):
    data = write(name, 6, rate=RATE)
    pipe.write(data[: min(len(data) // 3, 60000)])  # two seconds
    pipe.flush()
    os.set_blocking(sys.stdin.fileno(), False)  # so that waiting for more ends the stream
    assert len(next(audio_blocks("-", 1))) == pytest.approx(RATE, abs=20)


def test_a_video_without_sound_is_refused():
    write("a.mp4", 0, picture=1)
    with pytest.raises(InputError, match=r"^a.mp4 has no sound track$"):
        check_recording("a.mp4")


@pytest.mark.parametrize("name", ["concat:a.wav", "file:a.wav", "100%d.jpg"])
def test_a_name_is_only_a_name(name):
    write("a.wav", 1)
    soundfile.write(name, sweep(2), RATE, format="WAV")
    assert len(read(name)) == 2 * RATE


def test_a_playlist_is_not_followed():
    write("a.wav", 1)
    Path("list.ffconcat").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(InputError, match=r"cannot read list\.ffconcat"):
        check_recording("list.ffconcat")


def test_a_folder_stands_for_its_recordings_in_any_format():
    with pytest.raises(InputError, match="holds no recordings"):
        list_recordings(["."])
    write("a.webm", 1)
    write("a.m4a", 1)
    Path("a.m4a").rename("b.M4A")
    Path("._b.m4a").write_text("what macOS leaves beside a file")
    Path("segments.yaml").write_text("- {wav: b.wav, offset: 0, duration: 1}")
    assert list_recordings(["."]) == ["a.webm", "b.M4A"]
    assert list_recordings(["."], SegmentTimes.read("segments.yaml")) == ["b.M4A"]
