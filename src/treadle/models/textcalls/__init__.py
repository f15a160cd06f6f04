"""Reads the calls and thoughts that a model wrote as text."""
