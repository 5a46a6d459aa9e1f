"""What all other parts share: constants, errors, geometry, files, progress and threads."""
