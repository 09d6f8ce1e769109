#!/bin/sh
# Registers running Valkey nodes with tenantd, after joining them as primaries if the kind
# is cluster. Steps that are already done are skipped, so it can run at every start.
#
#   register.sh NAME cluster|standalone PASSWORD_FILE HOST:PORT...
#
# It reaches tenantd as the CLI does, by LEASEHOLD_API and LEASEHOLD_TOKEN_FILE.
set -eu

if [ $# -lt 4 ]; then
	echo "usage: $0 NAME cluster|standalone PASSWORD_FILE HOST:PORT..." >&2
	exit 2
fi
name=$1 kind=$2 password_file=$3
shift 3
VALKEYCLI_AUTH=$(cat "$password_file")
export VALKEYCLI_AUTH

# await WHAT COMMAND... repeats a command until it succeeds, for a minute.
await() {
	what=$1 deadline=$(($(date +%s) + 60))
	shift
	until output=$("$@" 2>&1); do
		if [ "$(date +%s)" -ge "$deadline" ]; then
			echo "gave up waiting for $what: $output" >&2
			exit 1
		fi
		sleep 0.2
	done
}

# says HOST:PORT TEXT COMMAND... succeeds if the node's answer has the text.
says() {
	host=${1%:*} port=${1##*:} text=$2
	shift 2
	answer=$(valkey-cli -h "$host" -p "$port" --user leasehold "$@" 2>&1) || true
	echo "$answer"
	echo "$answer" | grep -q "$text"
}

await tenantd leasehold clusters list
if leasehold clusters show "$name" 2>/dev/null; then
	exit 0
fi

for addr; do
	await "$addr" says "$addr" PONG ping
done
if [ "$kind" = cluster ]; then
	if says "$1" cluster_slots_assigned:0 cluster info >/dev/null; then
		valkey-cli --user leasehold --cluster create "$@" --cluster-yes
	fi
	for addr; do
		await "$addr to see every slot served" says "$addr" cluster_slots_ok:16384 cluster info
	done
fi
leasehold clusters create "$name" --kind "$kind" --addrs "$(echo "$@" | tr ' ' ,)" \
	--username leasehold --password-file "$password_file"
