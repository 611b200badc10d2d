"""The same as `gym-bandits reproduce`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
