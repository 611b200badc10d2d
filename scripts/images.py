"""`make images` redraws docs/images. The picture of TensorBoard needs Chromium on the PATH."""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from matplotlib import pyplot

from agents import cli

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
FROM_COMMANDS = {
    ("reproduce", "fig2.5"): {"curves.png": "fig2.5.png"},
    ("reproduce", "grpo"): {"curves.png": "groups.png", "biases.png": "group-biases.png"},
    ("compare", str(ROOT / "scripts" / "experiments" / "bandit.toml")): {"curves.png": "bandit.png"},
}
_BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:\n(?:<!--[^\n]*\n)?!\[[^\n]*images/([^\n]*)\))?", re.DOTALL | re.MULTILINE
)
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]


def draw_page(page: Path) -> None:
    """An image right after a block of code shows that block's `ax`, or its `film`."""
    blocks = _BLOCK.findall(page.read_text("utf-8"))
    names: dict[str, Any] = {}
    for code, image in blocks if any(image for _, image in blocks) else ():
        exec(code, names)
        if image.endswith(".gif"):
            (IMAGES / image).write_bytes(names["film"].content)
        elif image:
            names["ax"].figure.savefig(IMAGES / image, dpi=100, bbox_inches="tight")
        pyplot.close("all")


def photograph_tensorboard(logdir: Path) -> None:
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(logdir), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr or () if (found := re.search(r"http://127\S+", line)))
            shot = [
                f"--screenshot={IMAGES / 'tensorboard.png'}",
                "--window-size=1400,900",
                "--virtual-time-budget=30000",
            ]
            own = [
                "--headless",
                "--no-sandbox",
                "--disable-component-update",
                f"--user-data-dir={Path.cwd() / 'browser'}",
            ]
            subprocess.run(
                ["chromium", *own, *_QUIET, *shot, f"{address}?forceSVG=true"],
                check=True,
                capture_output=True,
                timeout=120,
            )
        finally:
            server.terminate()


def main() -> None:
    if not shutil.which("chromium"):
        sys.exit("install Chromium first")
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for page in sorted((ROOT / "docs").rglob("*.md")):
            draw_page(page)
        for place, (command, files) in enumerate(FROM_COMMANDS.items()):
            cli.main([*command, "--logdir", str(place)])
            [folder] = Path(str(place)).iterdir()
            for made, name in files.items():
                shutil.copy(folder / made, IMAGES / name)
        photograph_tensorboard(folder)


if __name__ == "__main__":
    main()
