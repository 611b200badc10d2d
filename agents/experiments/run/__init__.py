"""Playing a plan, and storing what comes of it."""
