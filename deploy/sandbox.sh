#!/bin/sh
# Runs a command in a bubblewrap sandbox that has a gateway's socket, /usr, and no workspace, home or network.
set -eu

usage() {
    echo "usage: $0 SOCKET [--ro-bind SOURCE DESTINATION]... -- COMMAND [ARGUMENT]..." >&2
    exit 2
}
[ $# -ge 3 ] || usage
[ -S "$1" ] || { echo "$0: $1 is not a socket; is gatewayd running?" >&2; exit 1; }
folder=$(dirname "$1")
name=$(basename "$1")
shift

# The folder is mounted, not the socket, so that a restarted daemon is found. So it must hold nothing else.
if [ -n "$(find "$folder/" -mindepth 1 ! -path "$folder/$name" -print -quit)" ]; then
    echo "$0: the sandbox would see everything in $folder; give the socket a folder of its own" >&2
    exit 1
fi

exec bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL --clearenv \
    --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \
    --ro-bind-try /etc/alternatives /etc/alternatives --proc /proc --dev /dev --tmpfs /tmp --chdir /tmp \
    --ro-bind "$folder" /run/gatewayd --setenv GATEWAYD_ADDRESS "unix:/run/gatewayd/$name" \
    --setenv PATH /usr/local/bin:/usr/bin:/bin --setenv HOME /tmp --setenv LANG C.UTF-8 "$@"
