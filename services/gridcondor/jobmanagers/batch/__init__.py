"""Batch systems that are driven by their commands, and whose nodes share this machine's disks. Private.

`_manager` has all that they have in common, `_verdicts` what their answers mean, and `shell` runs on a node.
"""
