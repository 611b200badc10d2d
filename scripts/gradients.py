"""The same as `gym-bandits gradients`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["gradients", *sys.argv[1:]]))
