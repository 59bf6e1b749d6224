package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	"example.com/registry/tests/controlplane"
)

// plugIn makes the node's network namespace and wires it to the switch, with the link down.
func (n *Node) plugIn(ctx context.Context) error {
	hubSide := fmt.Sprintf(`netns add %[1]s
link add %[1]s type veth peer name eth0 address 02:00:00:00:00:%02[2]x netns %[1]s
link set %[1]s master switch
`, n.Name, n.host)
	if _, err := run(ctx, hubSide, "ip", "-batch", "-"); err != nil {
		return err
	}
	nodeSide := fmt.Sprintf(`link set lo up
address add %s/24 dev eth0
link set eth0 up
route add %s via %s
`, n.Address, controlplane.ServiceRange, hubAddress)
	_, err := run(ctx, nodeSide, "ip", "-netns", n.Name, "-batch", "-")
	return err
}

func (n *Node) setLink(ctx context.Context, state string) error {
	_, err := run(ctx, "", "ip", "link", "set", n.Name, state)
	return err
}

// CutOff silently drops every packet to and from the node, which keeps running.
func (n *Node) CutOff(ctx context.Context) error { return n.setIsolated(ctx, "add") }

// Reconnect ends CutOff.
func (n *Node) Reconnect(ctx context.Context) error { return n.setIsolated(ctx, "delete") }

func (n *Node) setIsolated(ctx context.Context, verb string) error {
	_, err := run(ctx, fmt.Sprintf("%s element bridge partitions isolated { %q }\n", verb, n.Name), "nft", "-f", "-")
	return err
}

// Throttle limits what the node receives to so many bytes a second.
func (n *Node) Throttle(ctx context.Context, rate int) error {
	_, err := run(ctx, "", "tc", "qdisc", "add", "dev", n.Name, "root", "tbf", "rate", fmt.Sprint(rate, "bps"), "burst", "128kb", "latency", "200ms")
	return err
}

// Unthrottle ends Throttle.
func (n *Node) Unthrottle(ctx context.Context) error {
	_, err := run(ctx, "", "tc", "qdisc", "delete", "dev", n.Name, "root")
	return err
}

// BytesSent counts what the node has sent since it was booted.
func (n *Node) BytesSent(ctx context.Context) (int64, error) {
	printed, err := run(ctx, "", "ip", "-json", "-statistics", "link", "show", n.Name)
	if err != nil {
		return 0, err
	}
	// What the node sends, its port on the switch receives.
	var ports [1]struct {
		Stats64 struct{ Rx struct{ Bytes int64 } }
	}
	err = json.Unmarshal([]byte(printed), &ports)
	return ports[0].Stats64.Rx.Bytes, err
}
