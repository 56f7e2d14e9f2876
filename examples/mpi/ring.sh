#!/bin/sh
# Every node runs this. Each builds the program in its own scratch folder.
mpicc -o ring ring.c && exec condor_mpirun ./ring
