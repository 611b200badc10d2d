"""Many runs: planning, scheduling, recording, storage, statistics, TensorBoard and plots."""
