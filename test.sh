#!/usr/bin/env bash
# Runs every test, the real clients and a browser among them. Arguments go to the test binaries, so
# `./test.sh java_5` runs only the tests with that in their name. `--prepare` only fetches what they need.
set -euo pipefail
cd "$(dirname "$0")"

# Each program, with the Debian package that has it. Maven and Go fetch the clients themselves.
missing=()
for need in cc:gcc javac:default-jdk-headless mvn:maven go:golang-go mount:mount ip:iproute2 \
    npm:npm python3:python3-venv chromium:chromium curl:curl dpkg-shlibdeps:dpkg-dev strip:binutils adduser:adduser \
    deb-systemd-helper:init-system-helpers shellcheck:shellcheck xz:xz-utils \
    {flock,taskset,prlimit,setpriv,unshare,nsenter}:util-linux; do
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
if [ "${1:-}" = --prepare ]; then
    # The tests would fetch these too, but one at a time while the others wait.
    for peer in tests/clients/java:{4.9.8,5.5.1} bench/apache:5.5.1 tests/grpc/java:5.2.2 tests/kafka/java:4.4.0 \
        tests/amqp/java:5.39.0; do
        tools/harness/classpath.sh "${peer%:*}" "${peer#*:}" >/dev/null
    done
    exit 0
fi

# The tests often wait, so more of them than there are CPUs can run at once, and two suites run side by side.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-4}
cargo=(cargo test --locked --workspace --no-fail-fast)
arguments=("$@")
in_turn() {
    local suite status=0
    for suite; do "${cargo[@]}" --test "$suite" -- "${arguments[@]}" || status=1; done
    return "$status"
}
all_but() {
    # shellcheck disable=SC2016
    local runner='[[ " '"$*"' " == *" $(basename "${0%-*}") "* ]] || exec "$0" "$@"'
    "${cargo[@]}" --config "target.'cfg(unix)'.runner = ['bash', '-c', '$runner']" -- "${arguments[@]}"
}

failed=0
in_turn clients store &
all_but clients store admin cluster rust_client grpc overload || failed=1
wait $! || failed=1
# These count on prompt answers. Their browser, clusters and JVMs keep two cores busy, so each runs alone.
in_turn admin cluster rust_client || failed=1
# So do these, but each keeps less than one busy.
in_turn grpc &
in_turn overload || failed=1
wait $! || failed=1
exit "$failed"
