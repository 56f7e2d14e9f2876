#!/bin/sh
# Usage: scheduler.sh NODE PORT STATE. The queue is kept in STATE, so a restart finds its jobs again.
set -eu
export GRIDCONTAINER_HOME="$3"
umask 077
mkdir -p "$3"
install -m 600 host.pem members "$3"
cat > "$3/config.toml" <<END
[logins]
mapfile = "$3/members"

[access]
write = ["*"]  # Whoever the mapfile names.

[accounts]
shared = "$(id -un)"

[grid]
resource = "gt4 $1 slurm"

[grid.managers]
gt4.credentials."$1" = "$X509_USER_PROXY"  # The node keeps this file fresh.
END
exec gridcontainer up --host "$LISTEN" --port "$2" --role manager --role submit
