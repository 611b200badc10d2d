"""The same as `gym-bandits sweep`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
