#!/bin/sh
# PID 1 of the node's namespaces. When it dies, the kernel ends every process in them and drops every mount and address.
# usage: init.sh NAME ADDRESS, in the lab's folder
set -eu
[ $$ = 1 ] || { echo 'init.sh changes mounts, so it runs only in new namespaces' >&2; exit 1; }

busybox hostname "$1"
ip link set lo up
ip addr add "$2/32" dev lo

# Hide the machine's own sockets, logs and state, and its DNS.
for dir in /run /var/log /var/lib "$PWD/state"; do mount -t tmpfs tmpfs "$dir"; done
echo '127.0.0.1 localhost' >/run/hosts
echo 'nameserver 127.0.0.1' >/run/resolv.conf
echo 'hosts: files' >/run/nsswitch.conf
for file in hosts resolv.conf nsswitch.conf; do
  # systemd-resolved makes resolv.conf a link into /run, which is now empty.
  target=$(busybox readlink "/etc/$file" || :)
  case $target in */run/*) target=/run/${target#*/run/} && mkdir -p "${target%/*}" && : >"$target" ;; esac
  [ ! -e "/etc/$file" ] || mount --bind "/run/$file" "/etc/$file"
done

# Nothing in here can change the machine's sysctls or cgroups. The kubelet exits unless it reads these six values, so
# it gets stand-in files.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  echo "${setting#*=}" >"/run/sysctl-${name##*/}"
  mount --bind "/run/sysctl-${name##*/}" "/proc/sys/$name"
done
for dir in $(busybox awk '$2 ~ "^/sys/fs/cgroup" {print $2}' /proc/mounts); do mount -o remount,bind,ro "$dir"; done

echo 'namespaces ready'
# Waiting also reaps the orphans that PID 1 inherits.
while :; do
  sleep 86400 &
  wait || :
done
