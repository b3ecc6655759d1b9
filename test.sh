#!/usr/bin/env bash
# Runs every test, the real Java and Go clients among them. Arguments go to the test binaries, so
# `./test.sh java_5` runs only the tests with that in their name.
set -euo pipefail
cd "$(dirname "$0")"

# Each program, with the Debian package that has it. Maven and Go fetch the clients themselves.
missing=()
for need in cc:gcc javac:default-jdk-headless mvn:maven go:golang-go taskset:util-linux prlimit:util-linux; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ "${#missing[@]}" -gt 0 ]; then
    echo "Installing ${missing[*]}" >&2
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install --yes "${missing[@]}"
fi

# The client tests mostly wait, so more of them than there are CPUs can run at once.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-4} exec cargo test --locked --workspace --no-fail-fast -- "$@"
