"""The same as `gym-bandits compare`."""

import sys

from agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["compare", *sys.argv[1:]]))
