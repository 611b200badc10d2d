"""How rules reach numba. All that touches numba's internals is here.

A kernel is a `NamedTuple` of arrays and numbers whose methods are compiled. They may call other kernels' methods, and
functions marked `inline`. Python calls them through an `entry` function. With `NUMBA_DISABLE_JIT=1`, all of it runs
as the plain Python that it is written in.
"""

from gym_bandits.compiled.entries import Repeated, entry, outlined
from gym_bandits.compiled.inlining import inline, optional

__all__ = ["Repeated", "entry", "inline", "optional", "outlined"]
