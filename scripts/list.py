"""The same as `gym-bandits list`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["list", *sys.argv[1:]]))
