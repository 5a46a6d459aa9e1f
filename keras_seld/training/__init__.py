"""Training runs, and the input pipeline that feeds them."""
