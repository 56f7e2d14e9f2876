#!/bin/sh
echo "Hello, $1, from $_CONDOR_SLOT on $(uname -n)."
