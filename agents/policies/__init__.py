"""A policy is a function of the observation, and a head that reads its outputs as a distribution over actions.

The function is a table, linear, or a network. Critics use the same three.
"""

from agents.policies.softmax import choose, choose_best, score

__all__ = ["choose", "choose_best", "score"]
