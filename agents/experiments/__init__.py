"""Many runs. `plan`, `run` and `results` each know only the ones before them, and `api` joins them."""
