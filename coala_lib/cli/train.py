"""`coala train`: a backend's bundled weights, or COALA's two stages, which `accelerate launch` can distribute."""

from coala_lib.corpora.librispeech import LibriSpeech, load_split
from coala_lib.corpora.transducer_data import load_transducer_training_data
from coala_lib.encoders.device import get_distributed_state
from coala_lib.errors import CoalaError
from coala_lib.evaluation.runner import select_misrecognized
from coala_lib.losses import dpd_loss
from coala_lib.profiles import Profile
from coala_lib.settings import CoalaBackendSettings
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage1 import train_speech_lm
from coala_lib.stage2 import loss_study, train_scorer
from coala_lib.storage.paths import get_bundled_run, read_path_variable
from coala_lib.training.transducer import adapt_transducer, train_transducer


def train_stages(profile: Profile, losses: list[str] | None) -> None:
    """Train stage 1, then a scorer for each of `losses` (by default all), and print the runs' directories."""
    study, state = loss_study(profile.scorer), get_distributed_state()
    if unknown := [name for name in losses or () if name not in study]:
        raise CoalaError(f"There is no loss {unknown[0]!r}. Choose from: {', '.join(study)}.")
    if state.num_processes > (parts := min(profile.speech_lm.schedule.parts, profile.scorer.schedule.parts)):
        raise CoalaError(
            f"A batch of the {profile.name} profile has {parts} parts, too few for {state.num_processes} processes. "
            "Raise `parts` in both schedules, as docs/paper-scale.md shows."
        )
    with state.main_process_first():
        train_set = profile.source.load().train
    speech_lm = train_speech_lm(train_set, profile.speech_lm)
    directories = [train_scorer(speech_lm, train_set, *study[name]).run.folder for name in losses or study]
    state.print(speech_lm.run.folder, *directories, sep="\n")
    state.destroy_process_group()


def train_transducer_backend(profile: Profile | None) -> None:
    """Adapt the bundled backend to the profile's training split, or retrain it. Print the run's directory."""
    if profile:
        verifier = adapt_transducer(profile.source.load().train).cascade
    elif directory := read_path_variable("COALA_COMMON_VOICE"):
        verifier = train_transducer(load_transducer_training_data(directory)).cascade
    else:
        raise CoalaError("Give a manifest with --profile, or set COALA_COMMON_VOICE to retrain the bundled weights.")
    print(verifier.run.folder)


def train_coala_backend(profile: Profile | None) -> None:
    """Train a DPD scorer on the bundled stage 1, with the profile's corpus or LibriSpeech. Print its directory."""
    settings, speech_lm = CoalaBackendSettings(), SpeechLm.load(get_bundled_run("speech-lm"))
    corpus = (profile.source if profile else LibriSpeech()).load()
    dev_set = corpus.dev if profile else load_split("dev-clean")
    dev_set = select_misrecognized(speech_lm, dev_set.sample(settings.dev_utterances))
    train_set = corpus.train.select_difficult(settings.train_utterances)
    print(train_scorer(speech_lm, train_set, dpd_loss, settings.scorer, dev_set).run.folder)
