#!/bin/sh
# Checks that each folder includes only what docs/architecture.md lets it use.
set -eu
cd "$(dirname "$0")/.."
status=0

# may_use FOLDER PATTERN...
may_use() {
    folder=$1
    shift
    allowed=$(echo "base/ $(basename "$folder")/ $*" | xargs | tr ' ' '|')
    if grep -rn --include='*.[ch]' '^#include "' "$folder" | grep -Ev "#include \"($allowed)"; then
        status=1
    fi
}

may_use src/base
may_use shm
may_use src/policy
may_use src/client shm/
may_use workers shm/ client/
may_use src/scheduler shm/ policy/
may_use src/keeper shm/ scheduler/
may_use src/gateway shm/ policy/ client/ cluster.pb-c.h
may_use src/cli policy/autoscale.h
may_use src/python
may_use perf policy/policy.h shm/ring.h

# The policy makes no system call, reads no clock and sees no shared memory.
if grep -rnE '#include (<(unistd|time|stdatomic|liburing|fcntl|pthread|sys/.*)\.h>|"base/(clock|file|folder|process)\.h")' src/policy; then
    status=1
fi

[ $status = 0 ] || echo 'these includes go against the layers'
exit $status
