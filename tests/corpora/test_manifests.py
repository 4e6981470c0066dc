"""Manifests, profile files, and the normalization of their text for scoring."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coala_lib.cli import main
from coala_lib.corpora.manifest_corpus import Manifest
from coala_lib.corpora.manifests import ManifestRow, build_word_lists, read_manifest
from coala_lib.corpora.word_lists import NamedEntities
from coala_lib.entities import ListRecipe
from coala_lib.entities.normalization import normalize_hypothesis, normalize_text
from coala_lib.errors import CoalaError
from coala_lib.metrics.word_errors import ErrorCounts, count_word_errors
from coala_lib.profiles import PROFILES, get_profile
from coala_lib.settings import SpeechLmSettings
from coala_lib.storage.files import read_json
from coala_lib.storage.fingerprints import fingerprint
from coala_lib.storage.paths import get_bundled_run

CSV = 'audio,text,entities\nclips/a.wav,"No, 1 light roast.",Light Roast; São Paulo\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "\ufeff" + CSV.replace("\n", "\r\n\r\n")),
        (
            "m.csv",
            'Calls\n\nFile Name;Transcript;Entities\nclips\\a.wav;No, 1 light roast.;"Light Roast;São Paulo"\n;;\n',
        ),
        (
            "m.jsonl",
            '{"audio": "clips/a.wav", "text": "No, 1 light roast.", "entities": ["Light Roast", "São Paulo"]}\n\n',
        ),
        (
            "m.json",
            '[\n {"audio": "clips/a.wav",\n "text": "No, 1 light roast.", "entities": "Light Roast;São Paulo"}\n]',
        ),
        ("m.tsv", "audio\ttext\tentities\nclips/a.wav\tNo, 1 light roast.\tLight Roast; São Paulo\n"),
        ("m.csv", f"```csv\n{CSV}```\n"),
        (
            "m.csv",
            "| audio | text | entities |\n|---|:--|---|\n| clips/a.wav | No, 1 light roast. | Light Roast; São Paulo |",
        ),
    ],
    ids=range(7),
)
def test_manifest_format_variants_parse_identically(tmp_path, name, text):
    (tmp_path / "clean.csv").write_text(CSV, encoding="utf-8")
    (tmp_path / name).write_bytes(text.encode())
    assert read_manifest(tmp_path / name) == read_manifest(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "a.wav,hello\n", "no column headed 'audio'"),
        ("m.csv", "audio,words\na.wav,hello\n", "needs one 'text'"),
        ("m.csv", "audio,text\na.wav,hello, world\n", "more cells than headings"),
        ("m.csv", "audio,text\na.wav,one\na.wav,two\n", "different rows"),
        ("m.csv", "audio,text,split\na.wav,one,holdout\n", "train, dev or test"),
        ("m.csv", "audio,text\n", "no recordings"),
        ("m.csv", "audio,text\na.wav,one\n", "There is no file"),
        ("m.jsonl", '{"audio": "a.wav", "text": "x", "offset": 3}', "offset"),
        ("m.csv", 'audio,text,entities\na.wav,Ada is in Rome,"Ada, Rome"', "semicolons"),
        ("m.jsonl", "[3]", "row 1"),
        ("m.jsonl", "{}\n{audio}", "line 2"),
    ],
)
def test_invalid_manifest_raises_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(CoalaError, match=message):
        Manifest(str(tmp_path / name)).load()


def test_with_no_split_column_no_speaker_is_in_two_splits(corpus, tmp_path):
    clips = [utterance for split in corpus.splits for utterance in split.with_entities()]
    rows = (json.dumps({"audio": str(u.path), "text": u.text, "speaker": n % 5}) for n, u in enumerate(clips))
    (tmp_path / "m.jsonl").write_text("\n".join(rows))
    splits = get_profile(str(tmp_path / "m.jsonl")).source.load().splits
    assert [len({utterance.speaker for utterance in split}) for split in splits] == [3, 1, 1]
    assert sum(map(len, splits)) == len(clips)


@pytest.mark.parametrize(
    ("written", "hypothesis"),
    [
        ("She is 36.", "she is thirty six"),
        ("She is thirty-six!", "she is 36"),
        ("In 2024, room 101", "in twenty twenty four room one oh one"),
        ("in twenty twenty-four", "in 2024"),
        ("Dr. Müller took 500 mg", "doctor muller took five hundred milligrams"),
        (
            "$3.50, $1, €20 or £5 million",
            "three dollars and fifty cents one dollar twenty euros or five million pounds",
        ),
        ("At 9:05 or 3:00, 100 on example.com", "at nine oh five or three o'clock a hundred on example dot com"),
        ("IBM's “GPT-4”", "IBM's g p t four"),
    ],
)
def test_equivalent_written_forms_normalize_identically(written, hypothesis):
    assert normalize_hypothesis(hypothesis, written) == normalize_text(written)


def test_different_number_keeps_its_spoken_form():
    assert normalize_hypothesis("she is 37", "She is 36.") == "she is thirty seven"


@given(
    st.lists(
        st.sampled_from(["Dr", "drive", "101", "1", "one", "a", "I", "ii", "st", "IBM", "us", "5.5", "&"]), max_size=7
    )
)
def test_text_normalized_against_itself_equals_the_reference(words):
    written = " ".join(words)
    assert (
        normalize_hypothesis(written, written)
        == normalize_hypothesis(normalize_text(written), written)
        == normalize_text(written)
    )


def test_words_of_a_phrase_are_biased_only_inside_the_phrase():
    errors = count_word_errors("the light is on the light roast", "the night is on the like roast", ["light roast"])
    assert (errors.biased, errors.unbiased) == (ErrorCounts(2, 1), ErrorCounts(5, 1))
    words = NamedEntities(frozenset(), (), frozenset({"york", "new york", "new york city", "ork"}))
    assert words.find_targets("new york is not york") == ["new york", "york"]
    assert words.find_targets("in new york city") == ["new york city"]


def test_all_spoken_forms_are_targets_and_manifest_entities_are_preferred_distractors():
    text = "I don't think I.B.M. has Okonkwo's Boeing seven forty-seven"
    words = build_word_lists(
        [ManifestRow(Path(), text, ("IBM", "Okonkwo", "Boeing 747", "dark roast"), "", "")], None, None
    )
    assert words.find_targets(normalize_text(text)) == ["boeing seven forty seven", "i b m", "okonkwo's"]
    assert {"dark roast", "ibm"} < set(words.sample_list("call okonkwo", ListRecipe(5), "seed"))
    assert build_word_lists([ManifestRow(Path(), text, (), "", "")], None, None).find_targets(
        "i think it's a zyzzyva"
    ) == ["zyzzyva"]


def test_score_takes_a_manifest_and_a_list(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text('audio,text\nclips/a.wav,"36 iced mochas, to São Paulo."\n', encoding="utf-8")
    (tmp_path / "h.tsv").write_text("a\tthirty six iced mochas to sao polo\n")
    (tmp_path / "names.txt").write_text("São Paulo\nOkonkwo\n", encoding="utf-8")
    assert main(["score", "--refs", "m.csv", "--hyps", "h.tsv", "--entities", "names.txt", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["u_wer"], result["b_wer"]) == (0, 50)


def test_profile_file_overrides_only_the_named_settings(tmp_path):
    (path := tmp_path / "custom.toml").write_text(
        'based_on = "paper"\nsource.train = ["train-clean-100"]\nscorer.schedule.steps = 9'
    )
    custom, paper = get_profile(str(path)), PROFILES["paper-100"]
    assert custom.scorer.schedule.count_steps(10**6) == 9
    assert replace(custom, name=paper.name, file="", scorer=paper.scorer) == paper


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speech_lm.encodr = 'x'", "no setting 'encodr'"),
        ("sample = 'many'", "sample is 'many'"),
        ("scorer = 3", "table of settings"),
        ("scorer.schedule.parts = 99", "parts <= batch_size"),
        ("based_on = 'dmeo'", "no profile 'dmeo'"),
        ("= 1", "not valid TOML"),
    ],
)
def test_invalid_profile_file_raises_with_the_cause(tmp_path, text, message):
    (tmp_path / "custom.toml").write_text(text)
    with pytest.raises(CoalaError, match=message):
        get_profile(str(tmp_path / "custom.toml"))


def test_optional_settings_do_not_change_the_bundled_run_id():
    record = read_json(get_bundled_run("speech-lm") / "run.json")
    recipe = {"kind": "speech-lm", "seed": 0, "settings": SpeechLmSettings(), "data": record["data"]}
    assert get_bundled_run("speech-lm").name == f"speech-lm-{fingerprint(recipe)}"
