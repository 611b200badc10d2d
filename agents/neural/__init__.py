"""REINFORCE with a network. Acting is NumPy; torch differentiates the same weights."""
