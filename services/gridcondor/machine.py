"""This machine, as ads name it. Private."""

import platform

ARCH = {"x86_64": "X86_64", "arm64": "aarch64"}.get(platform.machine(), platform.machine())
OPSYS = {"Darwin": "macOS"}.get(platform.system(), platform.system().upper())
HOST = platform.node() or "localhost"
