#!/usr/bin/env bash
# Builds the programs of the commit $1, from this repository's history, into the folder $2.
set -euo pipefail
if ! git cat-file -e "$1^{commit}" 2>/dev/null; then
	echo "this clone lacks the commit $1; run git fetch --unshallow" >&2
	exit 1
fi
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$1" | tar -x -C "$source"
# The upgrade test reads the commit from the version.
exchange=$(go list -C "$source" ./plugin/... | grep '/exchange$')
CGO_ENABLED=0 go build -C "$source" -trimpath -o built/ -ldflags="-s -w -X $exchange.version=0.0.0-$1" ./cmd/...
mkdir -p "$(dirname "$2")"
mv -T "$source/built" "$2"
