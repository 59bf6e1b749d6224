# The first process of a node, already in its cgroups and namespaces. It ends, and takes the node along,
# when containerd does, or the kubelet for the third time.
# Usage: node.sh NAME ADDRESS DISK LOGS KUBELET CONTAINERD
set -eu
name=$1 address=$2 disk=$3 logs=$4 kubelet=$5 containerd=$6

echo "$name" >/proc/sys/kernel/hostname
mount --bind "$logs" /var/log
mount -t tmpfs tmpfs /run

hierarchies=$(sed -n 's/^[1-9][0-9]*:\([^:]*\):.*/\1/p' /proc/self/cgroup)
mount -t sysfs -o ro sysfs /sys
if [ -n "$hierarchies" ]; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for controllers in $hierarchies; do
		mkdir "/sys/fs/cgroup/${controllers#name=}"
		mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done
else
	# A cgroup v2 that hands controllers down may hold no process itself.
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init
	echo 0 >/sys/fs/cgroup/init/cgroup.procs
	sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# The kubelet insists on these values. They are the host's, so it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	copy=$(mktemp -p /run)
	echo "${setting#*=}" >"$copy"
	mount --bind "$copy" "/proc/sys/${setting%=*}"
done

for dir in /var/lib /opt /etc; do
	mount --bind "$disk$dir" "$dir"
done
mount --make-rshared /

"$containerd" >>/var/log/containerd.log 2>&1 &
# The harness acts between the two programs, as a provisioning script would.
mkfifo /run/start-kubelet
read -r </run/start-kubelet
run_kubelet() {
	"$kubelet" --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
		--node-ip="$address" >>/var/log/kubelet.log 2>&1
}
# Kubelet 1.34 now and then dies of a data race of its own as it starts, and systemd would start it again.
{ run_kubelet || run_kubelet || run_kubelet; } &
wait -n
