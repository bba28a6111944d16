#!/bin/sh
# Usage: unpack-debian.sh PROGRAM FOLDER PACKAGE...
# Unpacks Debian packages and the libraries that they lack into FOLDER, and writes FOLDER/bin/PROGRAM to start the
# program. It needs no root, and runs none of the packages' scripts.
set -eu
program=$1 folder=$2
shift 2
[ "$(id -u)" != 0 ] || apt-get update -qq
mkdir -p "$folder/bin"
cd "$folder"
libraries=$(apt-get install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }')
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@" $libraries
for archive in *.deb; do dpkg --extract "$archive" . && rm "$archive"; done
# Chromium's file in usr/bin is a script that starts the one in usr/lib by its absolute path.
for binary in "usr/lib/$program/$program" "usr/sbin/$program" "usr/bin/$program"; do [ ! -f "$binary" ] || break; done
search=$(find . -name 'lib*.so*' -printf '$root/%h\n' | sort -u | paste -s -d :)
cat > "bin/$program" <<SCRIPT
#!/bin/sh
root=\${0%/*}/..
LD_LIBRARY_PATH="$search" exec "\$root/$binary" "\$@"
SCRIPT
chmod +x "bin/$program"
