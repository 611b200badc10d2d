"""How much each step's ∇ log π counts: returns, and the baselines that are taken from them."""
