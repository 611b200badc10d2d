"""What the library tells its user beside results and errors."""

import functools
import logging

LOGGER = logging.getLogger("gym_bandits")


@functools.cache
def say_once(text: str) -> None:
    LOGGER.warning(text)
