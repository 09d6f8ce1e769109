#!/bin/sh
# Becomes a Valkey node, set up by the valkey.conf and users.acl beside this script.
#
#   start-node.sh FOLDER PASSWORD_FILE [VALKEY_OPTION...]
#
# FOLDER keeps the node's users and its place in its cluster. The password is that of the
# user leasehold. It reaches neither FOLDER nor a command line.
set -eu
umask 077

if [ $# -lt 2 ]; then
	echo "usage: $0 FOLDER PASSWORD_FILE [VALKEY_OPTION...]" >&2
	exit 2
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

sha256() {
	if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi
}
hash=$(printf %s "$password" | sha256 | cut -d ' ' -f 1)

# Users that tenantd has saved stay, so that the node serves tenants without waiting for it.
touch users.acl
sed "s/PASSWORD_SHA256/$hash/" "$here/users.acl" >users.acl.new
awk 'NR == FNR { shipped[$2]; next } !($2 in shipped)' "$here/users.acl" users.acl >>users.acl.new
mv users.acl.new users.acl

exec valkey-server "$here/valkey.conf" "$@" - <<END
primaryauth $password
END
