#!/bin/sh
# Does the kinds of thing that nvidia-cdi-hook does. Like that, it finds the container's root by the state on its input.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
bundle=$(sed 's/.*"bundle":"\([^"]*\)".*/\1/')
root=$(sed 's/.*"root":{"path":"\([^"]*\)".*/\1/' "$bundle/config.json")
case $root in /*) ;; *) root=$bundle/$root ;; esac

case $1 in
link)
	mkdir -p "$root$(dirname "${2#*::}")"
	ln -s "${2%::*}" "$root${2#*::}"
	;;
driver)
	ln -s "/opt/driver/libcuda.so.$2" "$root/usr/lib/libnvidia-ml.so.1"
	ldconfig -r "$root" /opt/driver
	mkdir -p "$root/etc/nvidia"
	(cd "$root/dev" && echo nvidia[0-9]) >"$root/etc/nvidia/profile"
	touch "$root/etc/nvidia/for-$(cat "$root/etc/nvidia/profile")" "$root/etc/nvidia/removable" "$root/opt/driver/bound"

	scratch=$(mktemp -d "$root/run/hook-XXXXXX")
	mount -n -t tmpfs -o size=64k tmpfs "$scratch"
	echo "params for $(cat "$root/etc/nvidia/profile")" >"$scratch/params"
	mount -n --no-canonicalize -o bind "$scratch/params" "$root/proc/loadavg"
	mount -n --no-canonicalize -o bind,ro "$0" "$root/opt/driver/bound"
	;;
fail-once)
	if rm "$2" 2>/dev/null; then
		echo "the hook was told to fail" >&2
		exit 1
	fi
	;;
esac
