"""Training data: clips, their augmentation, batches, and Keras datasets of those."""
