"""Models: what is said to each kind of server, and how its replies are read. No I/O of its own."""
