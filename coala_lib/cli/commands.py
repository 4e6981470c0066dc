"""The argument parser, and one function for each subcommand that imports only the modules that it needs."""

import io
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from coala_lib.errors import CoalaError
from coala_lib.settings import DecodingSettings
from coala_lib.transcribing.formats import FORMATS
from coala_lib.transcribing.mining import DEFAULT_TERM_COUNT

PROFILE_HELP = "demo (the default), classroom, librispeech, paper, paper-100 or smoke; or a .toml file or a manifest"
BACKENDS = ("transducer", "ctc", "coala")
THRESHOLD_HELP = "the score above which an entity is written (default: %(default)s)"
# Each has a module in reports/benchmarks and a template of its name. The value is its function, or a class with `run`.
BENCHMARKS = {
    "speed": "SpeedBenchmark",
    "precision": "PrecisionBenchmark",
    "scale": "Scale",
    "reproduce": "time_reproduce",
    "real-speech": "run_real_speech",
    "librispeech": "LibriSpeechBenchmark",
    "cascade": "CascadeBenchmark",
    "paper": "run_paper",
    "losses": "run_losses",
}
DEFAULT_BENCHMARKS = ("speed", "precision", "scale")
INTERRUPTED_STATUS = 130
NOTEBOOK_PACKAGES = ("IPython", "matplotlib", "nbformat", "papermill", "seaborn")


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        options.command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("coala: Interrupted.", file=sys.stderr)
        return INTERRUPTED_STATUS
    except (CoalaError, OSError) as error:
        print(f"coala: {error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # a full disk or a closed pipe, which the interpreter would report again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except ModuleNotFoundError as error:
        if error.name not in NOTEBOOK_PACKAGES:
            raise
        print(f'coala: This needs {error.name}. In a clone, run: pip install -e ".[notebooks,demo]"', file=sys.stderr)
        return 1
    return 0


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="coala", description="Contextual biasing for speech recognition.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable, summary: str, profile: bool = False) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=handler)
        if profile:
            command.add_argument("--profile", help=PROFILE_HELP)
        return command

    transcribe = add_command("transcribe", _run_transcribe, "transcribe recordings with a biasing list")
    transcribe.add_argument(
        "audio", type=Path, nargs="+", metavar="AUDIO", help="an audio or video file, or a directory"
    )
    _add_list_options(transcribe, "the biasing list")
    transcribe.add_argument("--format", choices=FORMATS, default="txt", help="the output format (default: txt)")
    transcribe.add_argument("--output", type=Path, metavar="DIR", help="a file for each recording; a rerun resumes")
    transcribe.add_argument(
        "--split-channels", action="store_true", help="transcribe and label each channel separately"
    )
    _add_model_options(transcribe)

    check = add_command("check", _run_check, "report what a biasing list corrects and which errors it causes")
    check.add_argument("manifest", type=Path, metavar="MANIFEST", help="a table of recordings and their transcripts")
    _add_list_options(check, "the biasing list", required=True)
    check.add_argument(
        "--output", type=Path, default="report.html", metavar="FILE", help="a new HTML file (default: %(default)s)"
    )
    _add_model_options(check)

    mine = add_command("mine", _run_mine, "extract a ranked list of entities from documents")
    mine.add_argument("text", type=Path, nargs="+", metavar="TEXT", help="a plain text file, or a directory of them")
    mine.add_argument("--top", type=int, default=DEFAULT_TERM_COUNT, help="maximum term count (default: %(default)s)")
    mine.add_argument("--output", type=Path, metavar="FILE", help="write the terms to this new file")

    score = add_command("score", _run_score, "print WER, U-WER and B-WER, in percent")
    score.add_argument("--refs", type=Path, action="append", required=True, help="a manifest, or the benchmark's TSV")
    score.add_argument("--hyps", type=Path, action="append", required=True, help="TSV of id and text; may be repeated")
    _add_list_options(score, "with a manifest, the entities that B-WER counts")
    score.add_argument("--json", action="store_true", help="print JSON")

    download = add_command("download", _run_download, "fetch a profile's data and models for offline use", profile=True)
    download.add_argument("--compare", action="store_true", help="also fetch what `coala compare` needs")
    add_command("reproduce", _run_reproduce, "run the notebooks in order and export them as HTML", profile=True)
    add_command("compare", _run_compare, "train the other biasing families and compare all methods", profile=True)
    train = add_command("train", _run_train, "train both stages; supports `accelerate launch`", profile=True)
    train.add_argument("--backend", choices=["transducer", "coala"], help="adapt it to --profile, or else retrain it")
    train.add_argument("--loss", action="append", help="train only this scorer, such as DPD; may be repeated")
    estimate = add_command("estimate", _run_estimate, "estimate the training cost from a few steps", profile=True)
    estimate.add_argument("--encoder", metavar="NAME", help="a substitute for the profile's encoder")
    bench = add_command("bench", _run_bench, "measure the bundled weights' speed, memory or accuracy")
    bench.add_argument("--only", choices=BENCHMARKS, help=f"by default {', '.join(DEFAULT_BENCHMARKS)}")
    add_command("results", _run_results, "for maintainers: update tracked results from reports", profile=True)
    ship = add_command("ship", _run_ship, "for maintainers: copy a ranker's run and its model's run into the package")
    ship.add_argument("run", type=Path, metavar="DIR")
    return parser


def _add_list_options(command: ArgumentParser, purpose: str, required: bool = False) -> None:
    add_repeatable = partial(command.add_argument, action="append", default=[])
    list_help = f"{purpose}: text, CSV, XLSX or JSON; may be repeated"
    add_repeatable("--entities", type=Path, required=required, metavar="FILE", help=list_help)
    add_repeatable("--column", metavar="HEADER", help="the column of the entities; may be repeated")


def _add_model_options(command: ArgumentParser) -> None:
    command.add_argument("--run", type=Path, metavar="DIR", help="a run to use instead of the bundled one")
    command.add_argument("--backend", choices=BACKENDS, help="the default is transducer, or that of --run")
    command.add_argument("--device", help="cpu, cuda or cuda:N; the default is a GPU if there is one")
    command.add_argument("--threshold", type=float, default=DecodingSettings.threshold, help=THRESHOLD_HELP)


def _run_transcribe(options: Namespace) -> None:
    from coala_lib.cli.transcribe import transcribe_files

    transcribe_files(options)


def _run_check(options: Namespace) -> None:
    from coala_lib.cli.inputs import find_audio_errors, load_recognizer, prepare_directory, read_list_options
    from coala_lib.corpora.manifests import read_manifest

    if options.output.exists():
        raise CoalaError(f"{options.output} exists already. Remove it, or set --output to another file.")
    entities = read_list_options(options)
    if errors := find_audio_errors([row.audio for row in read_manifest(options.manifest)]):
        raise CoalaError(f"{options.manifest} has unreadable recordings ({len(errors)}). {next(iter(errors.values()))}")
    prepare_directory(options.output.parent)
    recognizer = load_recognizer(options, entities)

    from coala_lib.evaluation.list_report import write_list_report

    print(write_list_report(recognizer, options.manifest, entities, options.output))


def _run_mine(options: Namespace) -> None:
    from coala_lib.entities.list_files import write_entities
    from coala_lib.transcribing.mining import mine_files

    if options.output and options.output.exists():
        raise CoalaError(f"{options.output} exists already. Remove it, or set --output to another file.")
    if not (terms := mine_files(options.text, options.top)):
        raise CoalaError("These documents contain no names, rare words or repeated phrases.")
    if options.output:
        write_entities(terms, options.output)
    else:
        print(*terms, sep="\n")


def _run_score(options: Namespace) -> None:
    from coala_lib.cli.inputs import read_list_options
    from coala_lib.metrics.score_files import score_files

    if len(options.refs) > 1:
        raise CoalaError("--refs takes one file, but it is repeated.")
    systems = score_files(options.refs[0], options.hyps, read_list_options(options))
    if options.json:
        results = {
            system: errors.rates | {"counts": {name: asdict(counts) for name, counts in errors.counts.items()}}
            for system, errors in systems.items()
        }
        print(json.dumps(results if len(results) > 1 else next(iter(results.values())), indent=1))
        return
    for system, errors in systems.items():
        if len(systems) > 1:
            print(system)
        for name, counts in errors.counts.items():
            rate = "n/a" if counts.percent is None else f"{counts.percent:.2f}%"
            print(f"{name:<5} {rate:>7}  " + ", ".join(f"{count} {kind}" for kind, count in asdict(counts).items()))


def _run_download(options: Namespace) -> None:
    from coala_lib.cli.download import download_profile
    from coala_lib.profiles import get_profile

    download_profile(get_profile(options.profile), options.compare)


def _run_reproduce(options: Namespace) -> None:
    from coala_lib.reports.notebooks import reproduce

    print(f"Open {reproduce(options.profile)}")


def _run_compare(options: Namespace) -> None:
    from coala_lib.reports.notebooks import compare

    print(f"Open {compare(options.profile)}")


def _run_train(options: Namespace) -> None:
    from coala_lib.cli.train import train_coala_backend, train_stages, train_transducer_backend
    from coala_lib.profiles import get_profile

    if options.backend:
        train_backend = train_coala_backend if options.backend == "coala" else train_transducer_backend
        train_backend(get_profile(options.profile) if options.profile else None)
    else:
        train_stages(get_profile(options.profile), options.loss)


def _run_estimate(options: Namespace) -> None:
    from coala_lib.profiles import get_profile
    from coala_lib.reports.benchmarks.estimate import save_estimate

    profile = get_profile(options.profile or "paper")
    speech_lm = replace(profile.speech_lm, encoder=options.encoder or profile.speech_lm.encoder)
    save_estimate(replace(profile, speech_lm=speech_lm))
    _print_benchmark("estimate")


def _run_bench(options: Namespace) -> None:
    for name in [options.only] if options.only else DEFAULT_BENCHMARKS:
        module = name.replace("-", "_")
        target = resolve_name(f"coala_lib.reports.benchmarks.{module}:{BENCHMARKS[name]}")
        (target().run if isinstance(target, type) else target)()
        _print_benchmark(module)


def _print_benchmark(name: str) -> None:
    from coala_lib.evaluation.results import BENCH, get_results_directory, read_results
    from coala_lib.reports.rendering import render_template

    print(render_template(f"{name}.md.j2", bench=read_results(get_results_directory(BENCH))))


def _run_results(options: Namespace) -> None:
    from coala_lib.profiles import get_profile
    from coala_lib.reports.results import publish

    print(f"Wrote {publish(get_profile(options.profile).name)}")


def _run_ship(options: Namespace) -> None:
    from coala_lib.cli.export_weights import export_weights

    export_weights(options.run)
