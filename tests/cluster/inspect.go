package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Descriptors counts the open files of the container that Container finds.
func (n *Node) Descriptors(ctx context.Context, pod string) (int, error) {
	container, err := n.Container(ctx, pod)
	if err != nil {
		return 0, err
	}
	status, err := n.Runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container, Verbose: true})
	if err != nil {
		return 0, err
	}
	var info struct{ PID int }
	if err := json.Unmarshal([]byte(status.Info["info"]), &info); err != nil {
		return 0, err
	}
	open, err := os.ReadDir(n.inside(fmt.Sprintf("/proc/%d/fd", info.PID)))
	return len(open), err
}

// Clients counts the connections to a port of the node that their clients still hold open.
func (n *Node) Clients(ctx context.Context, port int) (int, error) {
	listing, err := run(ctx, "", "ss", "--net", n.Name, "--no-header", "--tcp", "--numeric", "state", "established", fmt.Sprint("sport = :", port))
	return strings.Count(listing, "\n"), err
}

// Metrics is a page in Prometheus's text format.
type Metrics string

// Scrape reads the metrics of a program that listens on the node's loopback.
func (n *Node) Scrape(ctx context.Context, port int, path string) (Metrics, error) {
	page, err := n.Exec(ctx, "GET "+path+" HTTP/1.0\r\n\r\n", "bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d && cat >&3 && cat <&3", port))
	return Metrics(page), err
}

// Sum adds up the series of a metric that have all the labels, each written as name="value".
func (m Metrics) Sum(metric string, labels ...string) (sum int) {
	for line := range strings.Lines(string(m)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, has, _ := strings.Cut(series, "{")
		lacks := slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(has, label) })
		if number, err := strconv.ParseFloat(value, 64); err == nil && name == metric && !lacks {
			sum += int(number)
		}
	}
	return sum
}
