#!/bin/sh
# Needs Debian's gsoap, libgsoap-dev, pkgconf and g++.
set -eu
mkdir -p "$(dirname "$0")/build"
cd "$(dirname "$0")/build"
wsdl2h -o scheduler.h "$GRIDCONTAINER_URL/services/Scheduler?wsdl" >&2
soapcpp2 -j -C -L -x -I/usr/share/gsoap/import scheduler.h >&2
g++ -std=c++17 -I. -o client ../client.cpp soapC.cpp soapSchedulerSoapProxy.cpp $(pkg-config --cflags --libs gsoap++)
exec ./client
