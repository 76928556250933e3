#!/usr/bin/env bash
# Runs `go install` of the last commit into the folder $1, with this repository in the place of its URL.
set -euo pipefail
module=$(go list -m)
repository=$(git rev-parse --absolute-git-dir)
commit=$(git rev-parse HEAD)
cd /
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repository.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
GOBIN=$1 GOPRIVATE=$module CGO_ENABLED=0 go install -trimpath "$module/cmd/...@$commit"
