"""The built wheel does the main job outside the checkout, from an awkward place."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.helpers import python

pytestmark = pytest.mark.wheel

ROOT = Path(__file__).parents[1]
SCRIPT = """
import agents, gym_bandits
print(agents.__file__, gym_bandits.__file__, sep="\\n")
print(agents.compare(["gradient-bandit", "a2c"], "KArmed-v0", runs=2, steps=100, logdir="runs"))
"""


def test_a_read_only_install_with_no_home_in_a_path_with_accents(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "é b" / "site", tmp_path / "é b" / "mes travaux"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "build", "*.egg-info"))
    python("-m", "build", "--outdir", tmp_path, source, check=True)  # Through the sdist, so that is checked too.
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, *tmp_path.glob("*.whl"), check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} <= {"agents", "gym_bandits", "bin"}
    assert len(list(site.glob("*/py.typed"))) == 2

    # Permissions do not stop root, so a file also stands where each cache folder would go.
    for package in {path.parent for path in site.rglob("*.py")}:
        (package / "__pycache__").touch()
    for path in site.rglob("*"):
        path.chmod(path.stat().st_mode & ~stat.S_IWUSR)
    (nowhere := tmp_path / "not a folder").touch()
    homes = ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR")
    options = {"cwd": work, "env": os.environ | dict.fromkeys(homes, str(nowhere)) | {"PYTHONPATH": str(site)}}
    work.mkdir()
    (work / "script.py").write_text(SCRIPT)

    done = python("script.py", **options)
    assert (done.returncode, done.stdout.count(str(site))) == (0, 2), done.stderr
    done = python(site / "bin" / "gym-bandits", "reproduce", "fig2.4", **options)
    assert done.returncode == 0, done.stderr
    assert len(list(work.glob("runs/*/curves.png"))) == 2
