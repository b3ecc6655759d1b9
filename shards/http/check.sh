#!/usr/bin/env bash
# Installs what the browser test needs, and checks the console's types, lints and formatting.
set -euo pipefail
cd "$(dirname "$0")"

npm ci --no-audit --no-fund
npx --no-install tsc
npx --no-install biome ci --error-on-warnings
