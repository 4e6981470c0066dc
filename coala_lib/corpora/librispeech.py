"""LibriSpeech (Panayotov et al. 2015) with the rare-word lists of Le et al. 2021."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from coala_lib.corpora.downloads import download_file, get_or_download
from coala_lib.corpora.splits import Corpus, Split
from coala_lib.corpora.utterances import Utterance
from coala_lib.corpora.word_lists import FixedLists, WordLists
from coala_lib.entities import ListRecipe
from coala_lib.errors import CoalaError
from coala_lib.storage.files import read_text, write_atomically
from coala_lib.storage.paths import get_home_directory, read_path_variable

OPENSLR = "https://www.openslr.org/resources"
# Split: (OpenSLR resource number, checksum).
ARCHIVES = {
    "dev-clean": (12, "sha256:76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3"),
    "dev-other": (12, "sha256:12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365"),
    "test-clean": (12, "sha256:39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23"),
    "test-other": (12, "sha256:d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29"),
    "train-clean-100": (12, "sha256:d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2"),
    "train-clean-360": (12, "sha256:146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf"),
    "train-other-500": (12, "sha256:ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2"),
    "train-clean-5": (31, "md5:5df7d4e78065366204ca6845bb08f490"),
}
BENCHMARK_SOURCE = (
    "https://raw.githubusercontent.com/facebookresearch/fbai-speech/"
    "43cdb3ca9644a755d5c6cc55cbcc91132f85ed44/is21_deep_bias"
)
WORD_SOURCE, REFERENCE_SOURCE = f"{BENCHMARK_SOURCE}/words", f"{BENCHMARK_SOURCE}/ref"
WORD_FILES = {
    "common_words_5k.txt": "sha256:30eadb83c338df9376e4fabd31bd1349becc06b896b81dbc5fb7dac6fca72a8e",
    "all_rare_words.txt": "sha256:31073783030c105da0d666ff43ac3a243359478e7df55d91edf92f1afb90245d",
}
# The benchmark's references, whose last column is each utterance's list for PUBLISHED_RECIPE.
REFERENCE_CHECKSUMS = {
    "test-clean": "sha256:77f0be388c4f5821c71ee7cab65d1141b40b606e70053c18f0b11346a229d8e2",
    "test-other": "sha256:2a358ef34d138bb189bfeb3a39ac9ba080141b64a17972aa2051ae476b0922d8",
}
PUBLISHED_RECIPE = ListRecipe(100)


@dataclass(frozen=True)
class LibriSpeech:
    """Train on dev-other and augmented train-clean-5: a pretrained encoder makes too few errors on its training data.

    held_out_speakers: the number of dev-other's speakers that move from the training split to the dev split.
    """

    held_out_speakers: int = 4

    def load(self) -> Corpus:
        train, held_out = self.partition_dev_other()
        train += tuple(replace(u, condition="hardened") for u in read_split("train-clean-5"))
        return _build_corpus(train, read_split("dev-clean") + held_out)

    def partition_dev_other(self) -> tuple[tuple[Utterance, ...], tuple[Utterance, ...]]:
        """Return the utterances of dev-other's training speakers, and those of its held-out speakers."""
        other = read_split("dev-other")
        held_out = sorted({utterance.speaker for utterance in other})[: self.held_out_speakers]
        return tuple(u for u in other if u.speaker not in held_out), tuple(u for u in other if u.speaker in held_out)


@dataclass(frozen=True)
class StandardLibriSpeech:
    """The published splits, for a recognizer that is trained from scratch."""

    train: tuple[str, ...] = ("train-clean-100", "train-clean-360", "train-other-500")
    dev: tuple[str, ...] = ("dev-clean", "dev-other")

    def load(self) -> Corpus:
        train, dev = (tuple(u for name in names for u in read_split(name)) for names in (self.train, self.dev))
        return _build_corpus(train, dev)


def _build_corpus(train: tuple[Utterance, ...], dev: tuple[Utterance, ...]) -> Corpus:
    words = load_word_lists()
    tests = tuple(Split(name, read_split(name), words) for name in ("test-clean", "test-other"))
    return Corpus("LibriSpeech", Split("train", train, words), Split("dev", dev, words), tests)


def read_split(name: str) -> tuple[Utterance, ...]:
    """Read a split from $COALA_LIBRISPEECH if that is set, or else download it."""
    directory = _get_split_directory(name)
    if not directory.exists() and not read_path_variable("COALA_LIBRISPEECH"):
        _download_split(name, directory)
    utterances = []
    for transcript in directory.glob("*/*/[0-9]*.trans.txt"):
        for line in filter(str.strip, read_text(transcript).splitlines()):
            key, *words = line.lower().split()
            utterances.append(Utterance(key, key.split("-")[0], transcript.with_name(f"{key}.flac"), " ".join(words)))
    if not utterances:
        raise CoalaError(f"{directory} contains no transcripts. Extract {name}.tar.gz from {OPENSLR} there.")
    if missing := [utterance.path for utterance in utterances if not utterance.path.exists()]:
        raise CoalaError(f"{name} lacks {len(missing)} recordings, such as {missing[0]}. Extract it again.")
    return tuple(sorted(utterances, key=lambda utterance: utterance.id))


def is_downloaded(name: str) -> bool:
    return _get_split_directory(name).exists()


def load_word_lists() -> WordLists:
    """Read the benchmark's lists from $COALA_WORD_LISTS if that is set, or else download them."""
    common, rare = (
        read_text(get_or_download(f"{WORD_SOURCE}/{name}", checksum, "COALA_WORD_LISTS")).split()
        for name, checksum in WORD_FILES.items()
    )
    return WordLists(frozenset(common), tuple(rare))


def load_split(name: str = "test-clean") -> Split:
    return Split(name, read_split(name), load_word_lists())


def load_published_split(name: str) -> Split:
    """Return a test set whose lists for PUBLISHED_RECIPE are read from $COALA_REFERENCES, or else downloaded."""
    url = f"{REFERENCE_SOURCE}/{name}.biasing_{PUBLISHED_RECIPE.distractors}.tsv"
    path, utterances = get_or_download(url, REFERENCE_CHECKSUMS[name], "COALA_REFERENCES"), read_split(name)
    rows = (line.split("\t") for line in read_text(path).splitlines())
    lists, words = {row[0]: tuple(json.loads(row[-1])) for row in rows}, load_word_lists()
    if missing := [utterance.id for utterance in utterances if utterance.id not in lists]:
        raise CoalaError(f"{path} lacks {len(missing)} utterances of {name}, such as {missing[0]}. Save {url} there.")
    return Split(name, utterances, FixedLists(words.common, words.rare, PUBLISHED_RECIPE, lists))


def _get_split_directory(name: str) -> Path:
    return (read_path_variable("COALA_LIBRISPEECH") or get_home_directory() / "LibriSpeech") / name


def _download_split(name: str, directory: Path) -> None:
    if name not in ARCHIVES:
        raise CoalaError(f"LibriSpeech has no split {name!r}. It has {', '.join(ARCHIVES)}.")
    resource, checksum = ARCHIVES[name]
    error_hint = f"set COALA_LIBRISPEECH to a directory that contains the extracted {name}."
    archive = download_file(f"{OPENSLR}/{resource}/{name}.tar.gz", checksum, error_hint)
    with write_atomically(directory) as temporary_path:
        shutil.unpack_archive(archive, temporary_path.parent, filter="data")
        (temporary_path.parent / "LibriSpeech" / name).replace(temporary_path)
