"""A server says no: why, what to change in the request, and what to tell the user."""
