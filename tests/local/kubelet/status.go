package kubelet

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"example.com/registry/tests/process"
)

// status returns the pod's status now. Transition times carry over from the previous one.
func (w *worker) status(previous corev1.PodStatus) corev1.PodStatus {
	now := metav1.Now().Rfc3339Copy()
	container := w.containerStatus()
	status := corev1.PodStatus{
		Phase:  corev1.PodPending,
		HostIP: w.node.Address, HostIPs: []corev1.HostIP{{IP: w.node.Address}},
		PodIP: w.node.Address, PodIPs: []corev1.PodIP{{IP: w.node.Address}},
		StartTime:         cmp.Or(previous.StartTime, &now),
		QOSClass:          previous.QOSClass,
		ContainerStatuses: []corev1.ContainerStatus{container},
	}
	if container.ContainerID != "" {
		status.Phase = corev1.PodRunning
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now}
		if !container.Ready && (kind == corev1.ContainersReady || kind == corev1.PodReady) {
			condition.Status = corev1.ConditionFalse
		}
		for _, old := range previous.Conditions {
			if old.Type == kind && old.Status == condition.Status {
				condition = old
			}
		}
		status.Conditions = append(status.Conditions, condition)
	}
	return status
}

func (w *worker) containerStatus() corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: w.container().Name, Image: w.container().Image, Started: new(false)}
	var run *process.Process
	var restarts int
	if daemon := w.daemon.Load(); daemon != nil {
		run, restarts = daemon.Current()
	}
	if run == nil {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating", Message: ptr.Deref(w.obstacle.Load(), "")}
		return status
	}
	status.ContainerID = fmt.Sprintf("process://%d", run.PID())
	status.RestartCount = int32(restarts)
	startedAt := metav1.NewTime(run.StartedAt).Rfc3339Copy()
	if run.Running() {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: startedAt}
		status.Started, status.Ready = new(true), w.ready.Load() == run
	} else {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: int32(run.ExitCode()), StartedAt: startedAt}
	}
	return status
}

// prober follows a container's readiness probe. It asks without pause until the probe passes, so that starts are quick.
type prober struct {
	node      Config
	container *corev1.Container

	ready    *process.Process
	next     time.Time
	failures int32
}

// readyRun returns run if it is ready, and else nil.
func (p *prober) readyRun(ctx context.Context, run *process.Process) *process.Process {
	probe := p.container.ReadinessProbe
	if run == nil || !run.Running() {
		return nil
	}
	if probe == nil || p.ready == run && time.Now().Before(p.next) {
		return run
	}
	// The fallbacks are the API server's defaults, which a static pod has not been through.
	p.next = time.Now().Add(time.Duration(cmp.Or(probe.PeriodSeconds, 10)) * time.Second)
	if p.passes(ctx, probe) {
		p.ready, p.failures = run, 0
	} else if p.failures++; p.ready != run || p.failures >= cmp.Or(probe.FailureThreshold, 3) {
		p.ready = nil
	}
	return p.ready
}

func (p *prober) passes(ctx context.Context, probe *corev1.Probe) bool {
	get := probe.HTTPGet
	if get == nil {
		p.node.Log.Warn("the local cluster supports only httpGet probes", "container", p.container.Name)
		return false
	}
	port := get.Port.IntValue()
	for _, named := range p.container.Ports {
		if named.Name != "" && named.Name == get.Port.StrVal {
			port = int(named.ContainerPort)
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+net.JoinHostPort(p.node.Address, strconv.Itoa(port))+get.Path, nil)
	if err != nil {
		return false
	}
	client := http.Client{
		Timeout: time.Duration(cmp.Or(probe.TimeoutSeconds, 1)) * time.Second,
		// A kubelet does not verify the certificate of what it probes.
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
