"""What only a server of your own needs: probes, raw completions, and guards on its prompt."""
