"""The interface that all agents share, the loops that drive them, and saving."""
