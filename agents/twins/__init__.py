"""What the compiled twins of SB3's algorithms share: its arguments, its networks and its rollouts."""
