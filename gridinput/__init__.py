"""What every reader of input shares, in the container and in Condor: limits, and text as saved. Private."""
