"""Functions as tools: their schemas, the checking of their arguments, and their results as text."""
