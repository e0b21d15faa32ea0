#!/bin/sh
# On cgroup v1, takes from a node the controllers that the engine has not given it.
#
# systemd mounts those that the host has left out, and there all nodes share one group. Each kubelet would take the
# others' pods for orphans, and try without end to remove their groups.
set -eu

# Only the top of a hierarchy has a release agent. containerd takes a folder for a sign that it may set limits.
cat >/usr/local/sbin/capdock-cgroups <<'END'
cd /sys/fs/cgroup || exit
for controller in hugetlb misc net_cls net_prio perf_event rdma; do
  [ -e $controller/release_agent ] || continue
  hierarchy=$(realpath $controller)
  umount --recursive "$hierarchy" && mount -o remount,rw . && rmdir "$hierarchy"
done
find . -maxdepth 1 -xtype l -delete
# The kubelet cannot do without the others. kind's entrypoint makes its group only in those that the engine gave.
for agent in */release_agent; do [ ! -e "$agent" ] || mkdir -p "${agent%/*}/kubelet.slice"; done
END
# kubeadm has systemd read this file.
mkdir -p /etc/systemd/system/kubelet.service.d
printf '[Service]\nExecStartPre=-/bin/sh /usr/local/sbin/capdock-cgroups\n' \
  >/etc/systemd/system/kubelet.service.d/90-capdock.conf
