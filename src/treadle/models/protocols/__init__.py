"""One module for each wire protocol. Each has an `Encoder` and a `Decoder`, and does no I/O."""
