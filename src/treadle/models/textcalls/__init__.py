"""Tool calls that travel as text: asking for them, and reading them."""
