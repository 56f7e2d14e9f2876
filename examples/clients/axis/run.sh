#!/bin/sh
# Needs Debian's libaxis-java, libactivation-java, libmail-java and default-jdk-headless.
set -eu
cd "$(dirname "$0")"
export CLASSPATH=build
for jar in axis jaxrpc saaj wsdl4j commons-discovery commons-logging javax.activation javax.mail; do
    CLASSPATH=$CLASSPATH:/usr/share/java/$jar.jar
done
java org.apache.axis.wsdl.WSDL2Java --noWrapped -o build \
    "$GRIDCONTAINER_URL/services/Scheduler?wsdl"
javac -Xlint:-removal -d build $(find build -name '*.java') Client.java
exec java Client
