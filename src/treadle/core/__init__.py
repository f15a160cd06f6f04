"""Facts and rules. Nothing here does I/O or imports another part of Treadle."""
