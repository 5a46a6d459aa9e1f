"""Microphones, and the reading and conversion of their recordings."""
