#!/bin/sh
# Writes random secrets for compose.yaml into secrets/ beside it, and keeps any that exist.
set -eu

folder=$(dirname "$0")/secrets
mkdir -p "$folder"
# Compose mounts each file with its owner and mode, and the containers run as other users.
# So anyone may read the files, and the folder keeps this machine's other users out.
chmod 700 "$folder"
umask 022

keep() {
	[ -s "$folder/$1" ] || echo "$2" >"$folder/$1"
}

for name in admin-token gateway-token encryption-key postgres-password alpha-password solo-password grafana-password; do
	secret=$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')
	keep "$name" "$secret"
done
keep postgres-url "postgres://leasehold:$(cat "$folder/postgres-password")@postgres/leasehold?sslmode=disable"
echo "The secrets are in $folder"
