#!/usr/bin/env bash
# Runs every test, the real clients and a browser among them. Arguments go to the test binaries, so
# `./test.sh java_5` runs only the tests with that in their name. `--prepare` only installs their tools.
set -euo pipefail
cd "$(dirname "$0")"

# Each program, with the Debian package that has it. Maven and Go fetch the clients themselves.
missing=()
for need in cc:gcc javac:default-jdk-headless mvn:maven go:golang-go mount:mount ip:iproute2 \
    npm:npm python3:python3-venv chromium:chromium curl:curl dpkg-shlibdeps:dpkg-dev strip:binutils adduser:adduser \
    deb-systemd-helper:init-system-helpers shellcheck:shellcheck \
    {taskset,prlimit,setpriv,unshare,nsenter}:util-linux; do
    PATH=$PATH:/usr/sbin:/sbin command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ "${#missing[@]}" -gt 0 ]; then
    echo "Installing ${missing[*]}" >&2
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install --yes --no-install-recommends "${missing[@]}"
fi

# The distribution's may be too old.
require() {
    local program=$1 needed=$2 source=$3 found
    found=$(GOTOOLCHAIN=local "$program" "$4" | grep -oE '[0-9]+(\.[0-9]+)*' | sed -n 1p)
    printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet && return
    echo "The clients' tests need $program $needed or later, but $(command -v "$program") is $found." >&2
    echo "Install one from $source and put it first on PATH." >&2
    exit 1
}
require go "$(sed -n 's/^go //p' tests/clients/go/go.mod)" https://go.dev/dl/ version
require javac 25 https://adoptium.net/ --version
require mvn 3.10 https://maven.apache.org/ --version
require node 26 https://nodejs.org/ --version
require python3 3.15 https://www.python.org/ --version

for directory in shards/http tests/grpc/node; do
    [ $directory/node_modules/.package-lock.json -nt $directory/package-lock.json ] ||
        npm ci --prefix $directory --no-audit --no-fund --ignore-scripts
done
if [ ! target/python/installed -nt tests/requirements.txt ]; then
    python3 -m venv --clear target/python
    target/python/bin/pip install --quiet --requirement tests/requirements.txt
    touch target/python/installed
fi
[ "${1:-}" != --prepare ] || exit 0

# The tests mostly wait, so more of them than there are CPUs can run at once, and the clients' suite runs beside
# the others. Only those that count on prompt answers run alone.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-4}
cargo=(cargo test --locked --workspace --no-fail-fast)
beside=clients
alone=(cluster grpc overload rust_client)
# shellcheck disable=SC2016
the_rest='[[ " '"$beside ${alone[*]}"' " == *" $(basename "${0%-*}") "* ]] || exec "$0" "$@"'
failed=0
"${cargo[@]}" --test $beside -- "$@" &
"${cargo[@]}" --config "target.'cfg(unix)'.runner = ['bash', '-c', '$the_rest']" -- "$@" || failed=1
wait $! || failed=1
"${cargo[@]}" "${alone[@]/#/--test=}" -- "$@" || failed=1
exit "$failed"
