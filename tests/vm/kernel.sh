#!/bin/sh
# usage: kernel.sh FOLDER
# Fetches Debian's kernel as FOLDER/image, and its virtio drivers and busybox into FOLDER/root.
. "$(dirname "$0")/apt.sh"

name=$(private apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')
private apt-get download "$name" busybox-static
for file in ./*.deb; do dpkg-deb -x "$file" package; done

rm -rf "$folder/root"
modules=$folder/root/lib/modules/$(basename package/boot/vmlinuz-* | cut -d- -f2-)
mkdir -p "$modules" "$folder/root/bin"
find package -path '*/bin/busybox' -exec cp -t "$folder/root/bin" {} +
find package -name 'virtio*.ko*' -exec cp -t "$modules" {} +

# Unpacking it here saves a second of each boot. The offsets are those of the x86 boot protocol, and
# the last four bytes of the payload are a length that lz4 does not expect.
packed=$(echo package/boot/vmlinuz-*)
field() { od -An -j "$1" -N "$2" -t "u$2" "$packed"; }
start=$((($(field 0x1f1 1) + 1) * 512 + $(field 0x248 4)))
tail -c +$((start + 1)) "$packed" | head -c $(($(field 0x24c 4) - 4)) | lz4 -dq > image || cp "$packed" image
mv image "$folder"
