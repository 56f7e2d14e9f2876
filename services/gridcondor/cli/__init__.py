"""The Condor verbs of the command."""
