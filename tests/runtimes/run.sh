#!/bin/sh
# usage: run.sh FOLDER [PYTEST OPTIONS]
# Installs the agents in FOLDER, once, and runs check_agents.py where there is no network and /run is empty.
# Needs unshare and ip, the project's environment on PATH, and Node 24 with npm: on PATH, or else from micromamba.
set -eu
mkdir -p "$1"
AGENTS=$(cd "$1" && pwd)
shift

PATH="$AGENTS/node/bin:$PATH"
if ! node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' 2>/dev/null; then
    micromamba create --yes --quiet --prefix "$AGENTS/node" --channel conda-forge nodejs=24
fi
if [ ! -e "$AGENTS/node_modules/.bin/opencode" ]; then
    npm install --silent --prefix "$AGENTS" @google/gemini-cli@0.72.0 @openai/codex@0.177.4 opencode-ai@1.19.5
fi

export AGENTS
exec unshare --map-root-user --net --mount sh -ec '
    ip link set lo up
    mount -t tmpfs none /run
    exec pytest "$@"' sh "$(dirname "$0")/check_agents.py" "$@"
