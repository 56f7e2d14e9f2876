"""The six toolkits, as Debian and npm install them."""

import os
import subprocess
from pathlib import Path

from tests.outside import missing, need_program
from tests.pool import ROOT

CLIENTS = ROOT / "examples/clients"
JAXWS_JARS = ["jaxws-rt"]
AXIS_JARS = [
    "axis",
    "jaxrpc",
    "saaj",
    "wsdl4j",
    "commons-discovery",
    "commons-logging",
    "javax.activation",
    "javax.mail",
]
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def direct_environment(**more):
    """Without proxy variables, which several toolkits would obey even on loopback."""
    return {name: text for name, text in os.environ.items() if not name.lower().endswith("_proxy")} | more


def run(*command, **options):
    """All that the command prints."""
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


def class_path(jars):
    need_program("java")
    need_program("javac")
    paths = [Path(f"/usr/share/java/{jar}.jar") for jar in jars]
    if absent := [str(path) for path in paths if not path.exists()]:
        missing(f"there is no {', '.join(absent)}")
    return ":".join(map(str, paths))


def wsimport(wsdl, folder):
    class_path(JAXWS_JARS)
    environment = direct_environment(WSIMPORT_OPTS=" ".join(QUICK_JVM))
    return run(need_program("wsimport"), "-quiet", "-Xnocompile", "-d", folder, wsdl, env=environment)


def wsdl2java(wsdl, folder):
    command = ["org.apache.axis.wsdl.WSDL2Java", "--noWrapped", "--all"]
    return run("java", *QUICK_JVM, "-cp", class_path(AXIS_JARS), *command, "-o", folder, wsdl)


def javac(folder, jars):
    # Axis writes `new Long(...)` for any WSDL, and today's Java means to remove that.
    options = ["-Werror", "-Xlint:-removal", *(f"-J{option}" for option in QUICK_JVM)]
    run("javac", *options, "-cp", class_path(jars), "-d", folder, *folder.rglob("*.java"))


def need_gsoap():
    for program in ("wsdl2h", "soapcpp2", "g++", "pkg-config"):
        need_program(program)
    if subprocess.run(["pkg-config", "--exists", "gsoap++"]).returncode:
        missing("gSOAP's library is not installed")


def need_php():
    if "soap" not in run(need_program("php"), "-m").split():
        missing("PHP has no SOAP module")
