"""The side of Chirp that runs inside a job, on the standard library alone. Private.

The server is the Starter's. See docs/remote-io.md.
"""
