"""What only a server of your own needs: one module for each program, and raw completions."""
