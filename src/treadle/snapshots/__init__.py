"""Copies of a working directory's files, and the record of which turn changed which. See `treadle.undo`."""
