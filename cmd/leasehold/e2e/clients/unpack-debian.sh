#!/bin/sh
# This unpacks the Debian packages that a file lists, and all that they depend on, into a new folder.
# Unlike installing them, it needs no root and starts no service.
set -eu
list=$1 folder=$2

# With an empty status file, apt takes the machine to have no package yet.
plan=$(apt-get install --simulate --no-install-recommends -o Dir::State::status=/dev/null $(cat "$list")) || {
	echo 'The lists of packages may need `apt-get update` first.' >&2
	exit 1
}
mkdir -p "$folder/downloads"
cd "$folder/downloads"
# The C library has to be the machine's own, since it must match the loader.
apt-get download -qq $(echo "$plan" | awk '$1 == "Inst" && $2 != "libc6" { print $2 }')
for file in *.deb; do
	dpkg-deb --extract "$file" ..
done
cd ..
rm -r downloads
