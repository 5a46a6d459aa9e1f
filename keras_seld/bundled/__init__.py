"""The trained models that come with the package."""
