"""Condor's daemons as grid services."""
