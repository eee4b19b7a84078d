"""Augmentation of whole batches, on the training device. Images are RGB in [0, 1], channels first."""
