"""What runs inside masters, workers and the nodes of MPI jobs. Standard library only. Private."""
