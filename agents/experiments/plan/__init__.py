"""What is to be run. Nothing here plays a step."""
