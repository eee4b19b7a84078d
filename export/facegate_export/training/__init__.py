"""Training. Every recipe is a `Task` for the one loop in `loop.py`."""
