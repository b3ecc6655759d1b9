#!/usr/bin/env bash
# Fetches what the pom.xml in a directory of the repository names for one release, and prints its class path.
set -euo pipefail
cd "$(dirname "$0")/../.."
directory=${1:?usage: classpath.sh DIRECTORY RELEASE}
release=${2:?usage: classpath.sh DIRECTORY RELEASE}

mkdir -p target/scratch
# Maven takes seconds to say the same again.
known=$PWD/target/scratch/$(sha256sum <"$directory/pom.xml" | cut -c-16)-$release.classpath
is_known() {
    [ -s "$known" ] && xargs --arg-file="$known" --delimiter=: ls >/dev/null 2>&1
}

if ! is_known; then
    # Two Mavens that fill one empty cache can corrupt it.
    exec {lock}>target/scratch/maven.lock
    flock "$lock"
    if ! is_known; then
        # A run is too short to repay the optimising compiler or a parallel collector.
        MAVEN_OPTS=${MAVEN_OPTS:--XX:TieredStopAtLevel=1 -XX:+UseSerialGC} \
            mvn --quiet --batch-mode --file "$directory" dependency:build-classpath \
            "-Dpeer.version=$release" "-Dmdep.outputFile=$known.new" >&2
        mv "$known.new" "$known"
    fi
fi
cat "$known"
