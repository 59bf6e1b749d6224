package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"example.com/registry/tests/local"
)

// writeEnv writes .run/env, and first the CA files that it names.
func writeEnv(ctx context.Context, cluster *local.Cluster, binDir string) error {
	agent, agentErr := cluster.AgentEndpoint()
	stores, storeErr := cluster.StoreEndpoints(ctx)
	push, pushErr := cluster.PushEndpoint(ctx)
	if err := errors.Join(agentErr, storeErr, pushErr); err != nil {
		return err
	}
	var storeURLs []string
	for _, store := range stores {
		storeURLs = append(storeURLs, store.URL())
	}
	in := func(name string) string { return filepath.Join(cluster.Dir, name) }

	script := fmt.Appendf(nil, "export PATH=%s:\"$PATH\"\n", quote(in("bin")+":"+binDir))
	for _, variable := range [][2]string{
		{"KUBECONFIG", cluster.Kubeconfig},
		{"AGENT_URL", agent.URL()},
		{"AGENT_CA", in("agent-ca.crt")},
		{"STORE_URLS", strings.Join(storeURLs, " ")},
		{"STORE_CA", in("store-ca.crt")},
		{"STORE_USER", stores[0].Username},
		{"STORE_PASSWORD", stores[0].Password},
		{"PUSH_URL", push.URL()},
		{"PUSH_CA", in("push-ca.crt")},
		{"PUSH_USER", push.Username},
		{"PUSH_PASSWORD", push.Password},
	} {
		script = fmt.Appendf(script, "export %s=%s\n", variable[0], quote(variable[1]))
	}
	if err := errors.Join(update(in("agent-ca.crt"), agent.CA), update(in("store-ca.crt"), stores[0].CA), update(in("push-ca.crt"), push.CA)); err != nil {
		return err
	}
	return update(in("env"), script)
}

func update(path string, content []byte) error {
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, content) {
		return nil
	}
	return renameio.WriteFile(path, content, 0o600)
}

// quote makes one word of any text for a POSIX shell.
func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
