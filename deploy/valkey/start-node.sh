#!/bin/sh
# Becomes a Valkey node, set up by the files beside this script.
#
#   start-node.sh FOLDER PASSWORD_FILE [VALKEY_OPTION...]
#
# FOLDER keeps the node's users, its role and its place in its cluster. The password is that of
# the user leasehold. It reaches neither FOLDER nor a command line.
set -eu
umask 077

if [ $# -lt 2 ]; then
	echo "usage: $0 FOLDER PASSWORD_FILE [VALKEY_OPTION...]" >&2
	exit 2
fi
if ! command -v valkey-cli >/dev/null; then
	echo "valkey-cli must be on PATH: without it, a restart of this node could empty its replicas" >&2
	exit 1
fi
here=$(cd "$(dirname "$0")" && pwd)
password=$(cat "$2")
case $password in
'' | *[!A-Za-z0-9+/=_.-]*)
	echo "$2 must be one line of letters, digits and +/=_.-; make one with: openssl rand -hex 24" >&2
	exit 1
	;;
esac
cd "$1"
shift 2
# A second node would share the first one's users, and take its socket. With -r 0 and no password,
# valkey-cli connects and sends nothing, so a node that is frozen is found too.
if [ -S node.sock ] && (unset VALKEYCLI_AUTH REDISCLI_AUTH && valkey-cli -s node.sock -r 0 ping) >/dev/null 2>&1; then
	echo "a node is already running in $PWD; give each node a folder of its own" >&2
	exit 1
fi

sha256() {
	printf %s "$1" | if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}
# record-role.sh has a user of its own, since the password of leasehold can be changed while the node runs.
recorder_password=$(od -An -N24 -tx1 /dev/urandom | tr -dc 0-9a-f)
: "${recorder_password:?cannot be read from /dev/urandom}"

# Users that tenantd has saved stay, so that the node serves tenants without waiting for it.
touch users.acl
echo "user role-recorder on #$(sha256 "$recorder_password") -@all +role +info +config|get" >users.acl.own
sed "s/PASSWORD_SHA256/$(sha256 "$password")/" "$here/users.acl" >>users.acl.own
awk '!seen[$2]++' users.acl.own users.acl >users.acl.new
mv users.acl.new users.acl
rm users.acl.own

# A dump may hold a deleted tenant's keys, in a database that now has another owner.
[ ! -e dump.rdb ] || mv dump.rdb dump.rdb.ignored

# As a container's first process, the shell would ignore these while it waits.
trap 'exit 1' INT TERM
. "$here/hand-over.sh"
replicaof=
[ ! -f replication ] || hand_over
(VALKEYCLI_AUTH=$recorder_password sh "$here/record-role.sh" $$ &)

# valkey.conf is only included, or Sentinel's CONFIG REWRITE would write this node's role and password into it.
exec valkey-server - --include "$here/valkey.conf" "$@" \
	--dir "$PWD" --dbfilename dump.rdb --unixsocket node.sock ${replicaof:+--replicaof $replicaof} <<END
primaryauth $password
END
