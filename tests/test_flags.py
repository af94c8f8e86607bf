"""Flags on sentences. The texts are model-written."""

import csv
import json
from pathlib import Path
from time import process_time

import pytest

from simulmask import InputError, load_run, metric
from simulmask.scoring.flags import flag_lines
from simulmask.scoring.instances import Instance
from simulmask.scoring.numbers import loses_number
from simulmask.scoring.scores import score
from simulmask.text.languages import Language

EN, FR = map(Language.from_code, ("en", "fr"))
SOURCE, GOOD = "We sold 40 old houses there.", "Nous y avons vendu 40 vieilles maisons."


def flags(source, output, pair="en fr"):
    line = Instance(0, source, 1, None, output)
    return flag_lines([line], *map(Language.from_code, pair.split()), is_speech=False)[0]


def write_outputs(folder, source, outputs, **own):
    """As another system's log."""
    Path(folder).mkdir(parents=True)
    with Path(folder, "instances.log").open("w") as log:
        for index, text in enumerate(outputs):
            line = {"index": index, "source": source, "source_length": 6, "reference": GOOD}
            line |= {"prediction": text, "delays": [6] * len(text.split())}
            print(json.dumps(line | own), file=log)


@pytest.mark.parametrize(
    ("source", "output", "pair", "expected"),
    [
        (SOURCE, GOOD, "en fr", []),
        ("", "", "en fr", []),
        ("No no no no no.", "Non non non non non.", "en fr", []),
        ("No no no no no.", "Non " * 41, "en fr", ["loop"]),
        ("I like this town.", "我喜欢" + "这个城市" * 9, "en zh", ["loop"]),
        ("Help! Call the police.", "Aide !", "en fr", ["short"]),
        ("Yes.", "", "en fr", ["short"]),
        ("Of course.", "Oui.", "en fr", []),
        ("The weather will be much colder tomorrow.", "明天天气会冷得多。", "en zh", []),
        ("The weather will be much colder tomorrow.", "明天。", "en zh", ["short"]),
        ("明天天气会冷得多。", "Tomorrow.", "zh en", ["short"]),
        ("A dog runs on the beach.", "A dog runs on the plage.", "en fr", ["copy"]),
        ("A DOG RUNS ON THE BEACH.", "A DOG RUNS ON THE BEACH.", "en fr", ["copy"]),
        ("明天天气会冷得多。", "明天天气会冷得多。", "zh en", ["copy"]),
        ("A dog runs on the beach.", "A dog runs on the beach.", "en en-GB", []),
        ("Anna Berg, New York, 2019", "Anna Berg, New York, 2019", "en fr", []),
        ("See www.a.org/the/long/way", "Voir www.a.org/the/long/way", "en fr", []),
        (SOURCE, "Oui.", "en fr", ["short", "number"]),
    ],
)
def test_a_sentence_gets_its_flags(source, output, pair, expected):
    assert flags(source, output, pair) == expected


@pytest.mark.parametrize(
    ("source", "kept", "lost", "language"),
    [
        ("3.5 litres", "3,5 litres", "3 litres", "fr"),
        ("1,000 cars", "1\u202f000 voitures", "100 voitures", "fr"),
        ("12,500.75", "12.500,75", "12.500", "de"),
        ("at 14:30", "à 14 h 30", "à 14 h", "fr"),
        ("at 2:00 pm", "um 14 Uhr", "um 15 Uhr", "de"),
        ("in 2019", "في ٢٠١٩", "في ٢٠١٨", "ar"),
        ("1.5 million", "150万", "160万", "zh"),
        ("25 days", "fünfundzwanzig Tage", "fünf Tage", "de"),
        ("97 days", "quatre-vingt-dix-sept jours", "sept jours", "fr"),
        ("300 days", "三百天", "三天", "zh"),
        ("the 3rd day", "el tercer día", "el día", "es"),
        ("the 1980s", "les années 80", "les années 70", "fr"),
        ("in '71", "en 1971", "en 1972", "fr"),
        ("the 19th century", "le XIXe siècle", "le XXe siècle", "fr"),
        ("9月21日", "September 21", "September", "en"),
        ("−5 degrees", "moins 5 degrés", "5 degrés", "fr"),
        ("10⁶ m²", "10⁶ mètres carrés", "106 m²", "fr"),
        ("½ cup", "1/2 tasse", "tasse", "fr"),
        ("3 of 40", "kolme 40:stä", "kolme", "fi"),
    ],
)
def test_a_number_may_change_its_form(source, kept, lost, language):
    assert [loses_number(source, text, language) for text in (kept, lost)] == [False, True]


def test_a_document_is_flagged_by_line():
    said = ["We sold 40", "old houses in the town.", "They were 70 years old."]
    meant = ["Nous avons vendu", "40 vieilles maisons en ville.", "Elles avaient 70 ans."]
    spans = [0, 3], [3, 8], [8, 13]
    segments = [{"span": at, "references": [text]} for at, text in zip(spans, meant, strict=True)]
    output = "Nous avons vendu 40 vieilles maisons en ville. Elles"
    talk = Instance(0, " ".join(said), 13, " ".join(meant), output, [13] * 9, segments=segments)
    assert score([talk], FR, source=EN).flags == [[], [], ["short", "number"]]


def test_speech_is_held_against_its_transcript_or_else_its_reference():
    lines = [
        Instance(0, ["talk 7.wav"], 900, None, SOURCE, [900] * 6, transcript=SOURCE),
        Instance(1, "talk 7.wav", 900, GOOD, GOOD, [900] * 7),
        Instance(2, "talk 7.wav", 900, GOOD, "Oui.", [900]),
    ]
    assert score(lines, FR, is_speech=True).flags == [["copy"], [], ["short", "number"]]


def test_a_whole_talk_is_flagged_in_linear_time():
    said, written = (
        [f"{the} {word}{n} {n}" for n in range(10_000)] for the, word in (("the", "a"), ("le", "b"))
    )
    started = process_time()
    assert flags(" ".join(said), " ".join(written)) == []
    written[9000] += " oui" * 30
    assert flags(" ".join(said), " ".join(written)) == ["loop"]
    assert process_time() - started < 30


def test_flags_reach_the_files_the_summary_and_python(simulmask):
    write_outputs("run", SOURCE, [GOOD, "Oui.", SOURCE, GOOD.replace("40", "des")])
    printed = simulmask("score", "run=run", "target_lang=fr").out
    with Path("run/sentences.tsv").open() as file:
        column = [row["flags"] for row in csv.DictReader(file, delimiter="\t")]
    assert column == ["", "short,number", "copy", "number"]
    assert [row["flags"] for row in load_run("run", target_lang="fr").table] == column
    scores = json.loads(Path("run/scores.json").read_text())
    totals = [scores[f"flagged_{name}"] for name in ("loop", "short", "copy", "number")]
    assert (totals, scores["protections"]) == ([0, 1, 1, 2], {})
    assert "2   outputs flagged number" in printed
    assert "flagged loop" not in printed


@pytest.mark.parametrize("name", ["flags", "flagged_loop", "protections"])
def test_an_own_metric_of_such_a_name_is_refused_or_renamed(tmp_path, name):
    write_outputs(folder := tmp_path / "run", SOURCE, [GOOD])
    with pytest.raises(InputError, match="already called"):
        load_run(folder, metrics=[metric(lambda _: 7, name=name)])
    load_run(folder, metrics=[metric(lambda _: 7, name="mine")], save=True)
    stored = folder / "own_metrics.json"
    stored.write_text(stored.read_text().replace('"mine"', f'"{name}"'))
    with pytest.warns(UserWarning, match=f"own_{name}"):
        load_run(folder, save=True)
    scores = json.loads((folder / "scores.json").read_text())
    assert (scores[f"own_{name}"], scores["flagged_loop"], scores["protections"]) == (7, 0, {})
