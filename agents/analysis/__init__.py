"""Measuring an agent or an update rule."""
