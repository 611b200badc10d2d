"""The same as `gym-bandits evaluate`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
