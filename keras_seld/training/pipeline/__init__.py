"""The input pipeline: clips, their augmentation, batches, and Keras datasets of those."""
