#!/bin/sh
# A real daemon on a scratch workspace: a read, a search, a mask, two refusals, a sandbox and the verified log.
set -eu
scratch=$(mktemp -d)
daemon=
trap '[ -z "$daemon" ] || { kill "$daemon"; wait "$daemon"; }; rm -rf "$scratch"' EXIT
export XDG_RUNTIME_DIR="$scratch/run" XDG_STATE_HOME="$scratch/state"
unset GATEWAYD_ADDRESS GATEWAYD_TOKEN

mkdir "$scratch/project"
cd "$scratch/project"
printf 'def greet(name):\n    return f"Hello, {name}"\n\n\nprint(greet("world"))  # TODO: ask\n' >app.py
password=$(od -An -N9 -tx1 /dev/urandom | tr -d ' ')
echo "DATABASE = \"postgres://app:$password@db.internal/app\"" >settings.py
echo "PASSWORD=$password" >.env
ln -s /etc door

echo "Starting gatewayd (the first start compiles its credential rules, which takes a few seconds)"
gatewayd serve 2>"$scratch/daemon.log" &
daemon=$!
until grep -q '"serving"' "$scratch/daemon.log"; do
    kill -0 "$daemon" 2>/dev/null || { daemon=; cat "$scratch/daemon.log"; exit 1; }
    sleep 0.1
done

run() { printf '\n$ gatewayd %s\n' "$*"; gatewayd "$@" 2>&1; }
refused() { if run "$@"; then echo "That should have been refused."; exit 1; fi; }

run read app.py --end-line 2
run grep todo
run read settings.py
refused read .env
refused read door/passwd
if problem=$(gatewayd run --quiet -- true 2>&1); then
    run run -- sh -c 'ls -A; cat settings.py; sed -i s/db.internal/localhost/ settings.py'
    grep -q "$password@localhost" settings.py && echo "Outside, settings.py has the edit and its real password."
else
    printf '\nThis machine cannot show `gatewayd run`: %s\n' "$problem"
fi
run audit query
run audit verify
