# The first process of the hub: the namespaces that hold the nodes' switch, the control plane and the test.
# Nothing here has a default route or a name server, so nothing can reach beyond the hub.
# Usage: hub.sh DIR COMMAND...
set -eu
dir=$1
shift

mount -t tmpfs tmpfs /run
echo 'nameserver 127.0.0.1' >/run/resolv.conf
mount --bind /run/resolv.conf /etc/resolv.conf
# The nodes' disks: gone with the hub, and as empty on a full workstation as in CI.
mount -t tmpfs -o size=16g,mode=755 tmpfs "$dir/disks"

ip link set lo up
ip link add switch address 02:00:00:00:00:01 type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
# In place of kube-proxy: the one Service that pods need is the API server's.
nft -f - <<RULES
table ip services {
	chain prerouting {
		type nat hook prerouting priority -100
		ip daddr 10.78.0.1 tcp dport 443 dnat to 10.77.0.1:6443
	}
}
table bridge partitions {
	set isolated { type ifname; }
	chain prerouting {
		type filter hook prerouting priority 0
		iifname @isolated drop
	}
	chain postrouting {
		type filter hook postrouting priority 0
		oifname @isolated drop
	}
}
RULES

# Not exec: the shell stays to reap orphans.
"$@"
