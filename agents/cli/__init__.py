"""The `gym-bandits` command: arguments and printing only."""

import io
import sys
from collections.abc import Sequence

import gymnasium

from agents.cli.parser import build_parser
lazy from agents.cli import commands


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 0; 1 if an agent failed; 2 for bad input; 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A Windows pipe cannot take γ.
    options = build_parser().parse_args(arguments)
    try:
        return commands.COMMANDS[options.command](options)
    except KeyboardInterrupt:
        print("Stopped. What had finished is stored; go on with --resume and the folder.", file=sys.stderr)
        return 130
    except (ValueError, OSError, gymnasium.error.Error) as error:
        if options.traceback:
            raise
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1 if hasattr(error, "failed_agent") else 2
