#!/usr/bin/env bash
# Runs three nodes with automatic failover on loopback, until interrupted.
set -euo pipefail
cd "$(dirname "$0")"

root=${1:-$HOME/kerolox-cluster}
name_servers="127.0.0.1:9876;127.0.0.1:9886;127.0.0.1:9896"
voters="127.0.0.1:9877;127.0.0.1:9887;127.0.0.1:9897"
[ -n "${KEROLOX:-}" ] || cargo build --release

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
for node in 0 1 2; do
    "${KEROLOX:-target/release/kerolox}" serve -n "$name_servers" brokerName=broker-a \
        enableControllerMode=true controllerAddr="$voters" storePathRootDir="$root/node-$node" \
        namesrvListenPort=$((9876 + 10 * node)) controllerListenPort=$((9877 + 10 * node)) \
        listenPort=$((10911 + 10 * node)) > >(sed -u "s/^/node $node: /") 2>&1 &
    echo "node $node is process $!"
done
echo "export NAMESRV_ADDR='$name_servers'"
wait
