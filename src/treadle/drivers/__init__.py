"""Drivers carry out the effects that a flow yields. They move bytes, wait and run functions."""
