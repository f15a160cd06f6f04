"""The same agent in each library, written as that library's manual would have it.

Each module has a `Contender(url, functions, max_steps)` with those of these methods that suit the library:
`run` and `arun` return the answer, and `stream` and `astream` yield its pieces.
"""
