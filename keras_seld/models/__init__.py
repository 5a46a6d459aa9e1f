"""A file for each architecture; and building, copying, saving and loading Keras models."""
