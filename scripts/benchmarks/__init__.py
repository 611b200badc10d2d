"""Each feature, timed through the interface that users call, beside its peer in the same run."""
