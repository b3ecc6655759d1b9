#!/usr/bin/env bash
# Runs every test, the real Java and Go clients among them. Arguments go to the test binaries, so
# `./test.sh java_5` runs only the tests with that in their name.
set -euo pipefail
cd "$(dirname "$0")"

# Each program, with the Debian package that has it. Maven and Go fetch the clients themselves.
missing=()
for need in cc:gcc javac:default-jdk-headless mvn:maven go:golang-go mount:mount ip:iproute2 \
    {taskset,prlimit,setpriv,unshare,nsenter}:util-linux; do
    PATH=$PATH:/usr/sbin:/sbin command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ "${#missing[@]}" -gt 0 ]; then
    echo "Installing ${missing[*]}" >&2
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install --yes "${missing[@]}"
fi

# Debian's Go may be older than the client tests' module asks for.
needed=$(sed -n 's/^go //p' tests/clients/go/go.mod)
found=$(GOTOOLCHAIN=local go version | sed -E 's/.* go([0-9.]+).*/\1/')
if ! printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet; then
    echo "The Go client's tests need Go $needed or later, but $(command -v go) is $found." >&2
    echo "Install one from https://go.dev/dl/ and put it first on PATH." >&2
    exit 1
fi

# The client tests mostly wait, so more of them than there are CPUs can run at once.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-4} exec cargo test --locked --workspace --no-fail-fast -- "$@"
