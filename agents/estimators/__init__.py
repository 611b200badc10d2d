"""How much each step's ∇ log π counts. An estimator's `weigh(run, steps)` gives a weight for each step."""
