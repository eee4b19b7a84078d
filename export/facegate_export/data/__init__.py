"""Faces and their labels, from the layouts that people keep them in. Nothing here needs PyTorch."""
