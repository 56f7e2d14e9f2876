"""A pool as its clients use it: what the command and the Python API share. Private.

Nothing here prints. What a user should hear of goes to a `warn` function.
"""
