#!/bin/sh
# Needs Debian's jaxws and default-jdk-headless.
set -eu
cd "$(dirname "$0")"
mkdir -p build
export CLASSPATH=build:/usr/share/java/jaxws-rt.jar
wsimport -Xnocompile -d build "$GRIDCONTAINER_URL/services/Scheduler?wsdl" >&2
javac -d build $(find build -name '*.java') Client.java
exec java Client
