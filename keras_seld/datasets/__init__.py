"""Datasets on disk: their layouts, splits, cached features and checks."""
