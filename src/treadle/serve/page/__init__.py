"""The page's side of the server. The page is sent a view of the log, and only draws it."""
