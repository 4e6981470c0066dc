import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import pytest

from coala_lib.cli import main
from coala_lib.evaluation.results import get_tracked_directory
from coala_lib.profiles import PROFILES
from coala_lib.storage.files import read_json
from coala_lib.storage.paths import PROJECT_DIRECTORY

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that a build may use, as they are now."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    directory = tmp_path_factory.mktemp("clone")
    shutil.copytree(
        PROJECT_DIRECTORY / "coala_lib", directory / "coala_lib", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT_DIRECTORY / name, directory)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Test"]):
        subprocess.run(["git", *arguments], cwd=directory, check=True)
    return directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_transcribes_outside_the_checkout(source, clone, librispeech_sample, tmp_path):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone], check=True)
        requirement = next(tmp_path.glob("*.whl"))
    subprocess.run([*PIP, "install", "--no-deps", "--target", tmp_path / "site", requirement], check=True)
    (tmp_path / "names.txt").write_text("Southwark\nOkonkwo\n", encoding="utf-8")
    # The extras are hidden, as they are from a user who installed none.
    extras = ["IPython", "seaborn", "matplotlib", "piper_tts", "piper", "nbformat"]
    script = f"import sys; sys.modules.update(dict.fromkeys({extras}));"
    script += "import coala_lib.cli as cli; print(cli.__file__); sys.exit(cli.main())"
    recording = librispeech_sample / "dev-clean" / "5895" / "34629" / "5895-34629-0012.flac"
    command = [sys.executable, "-c", script, "transcribe", recording, "--entities", "names.txt"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    module_path, transcript = output.splitlines()
    assert module_path == str(tmp_path / "site" / "coala_lib" / "cli" / "__init__.py")
    assert transcript == "All Southwark ran in crowds to admire the laughing man."


def test_the_lock_file_pins_every_dependency_at_the_version_of_the_results():
    pins = dict(
        re.findall(
            r"^([\w.-]+)==(\S+)", (PROJECT_DIRECTORY / "requirements.lock").read_text(encoding="utf-8"), re.MULTILINE
        )
    )
    project = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [
        *project["dependencies"],
        *(line for extra in project["optional-dependencies"].values() for line in extra),
    ]
    assert {line.partition(">")[0] for line in requirements} <= pins.keys()
    paths = list(get_tracked_directory("").rglob("*.json"))
    versions = {pair for path in paths for pair in read_json(path)["versions"].items() if pair[0] in pins}
    assert len(versions) > 5
    assert versions <= pins.items()
    assert f"version: {project['version']}\n" in (PROJECT_DIRECTORY / "CITATION.cff").read_text(encoding="utf-8")


def test_the_classroom_downloads_less_than_a_gigabyte(monkeypatch, profile, capsys):
    monkeypatch.setitem(PROFILES, "classroom", replace(PROFILES["classroom"], source=profile.source))
    assert main(["download", "--profile", "classroom"]) == 0
    sizes = {name: int(size) for size, name in re.findall(r"(\d+) MB  (.*)", capsys.readouterr().out)}
    assert len(sizes) == 4
    assert 500 < sizes["in all"] < 1000


def test_the_other_families_can_be_downloaded_too(monkeypatch, profile, capsys):
    monkeypatch.setitem(
        PROFILES, "classroom", replace(PROFILES["classroom"], source=profile.source, families=profile.families)
    )
    assert main(["download", "--profile", "classroom", "--compare"]) == 0
    assert profile.families.whisper.whisper in capsys.readouterr().out
