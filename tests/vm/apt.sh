# For the scripts that unpack Debian's packages into the folder $1, which becomes $folder. They work
# in a temporary one, as if on a system with nothing installed, and leave the real system alone.
set -eu
mkdir -p "$1"
folder=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# private apt-get|apt-cache ARGUMENTS...
private() {
    "$@" -qq -oAPT::Sandbox::User="$(id -un)" -oDir::State::Lists="$work/lists" -oDir::Cache="$work" \
        -oDir::State::Status="$work/status" -oDebug::NoLocking=1
}

mkdir -p lists/partial archives/partial
touch status
private apt-get update
