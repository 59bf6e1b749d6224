//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/tools"
)

// sshStandIn lets the manual's ssh reach a node through its namespaces.
const sshStandIn = `set -euo pipefail
ssh() {
	local init=$(cat "$LOGS/${1#root@}/init.pid")
	shift
	nsenter --target "$init" --mount --net --uts --pid="/proc/$init/ns/pid_for_children" "$@"
}
`

// manualBlocks returns the shell blocks of one section of docs/install.md or docs/cli.md.
func manualBlocks(t *testing.T, heading string) (blocks []string) {
	var pages []byte
	for _, name := range []string{"install.md", "cli.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		require.NoError(t, err)
		pages = append(pages, page...)
	}
	_, section, found := strings.Cut(string(pages), "# "+heading+"\n")
	require.True(t, found, "the manual has no section %q", heading)
	section, _, _ = strings.Cut(section, "\n#")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks, "the section %q has no commands", heading)
	return blocks
}

// follow runs the commands of a section of the manual.
func (s *site) follow(t *testing.T, heading string, variables ...string) {
	t.Helper()
	s.mustShell(t, strings.Join(manualBlocks(t, heading), ""), variables...)
}

func (s *site) mustShell(t *testing.T, script string, variables ...string) string {
	t.Helper()
	printed, err := s.shell(t.Context(), script, variables...)
	require.NoError(t, err)
	t.Logf("$ %s\n%s", strings.TrimSpace(script), printed)
	return printed
}

// shell runs a script on the administrator's machine.
func (s *site) shell(ctx context.Context, script string, variables ...string) (string, error) {
	kubectl, err := tools.Find(ctx, tools.Kubectl)
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, "bash", "-c", sshStandIn+script)
	command.Dir = s.Dir
	command.Env = append([]string{
		"PATH=" + s.Dir + ":" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"),
		"HOME=" + s.Dir,
		"TMPDIR=" + s.Dir,
		"KUBECONFIG=" + s.Kubeconfig,
		"LOGS=" + s.Logs,
		"SEED=" + seedFile,
	}, variables...)
	printed, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.TrimSpace(script), err, printed)
	}
	return string(printed), err
}

// login returns the manual's variables for the upstream, and puts its password where the manual reads it.
func (s *site) login(t *testing.T) []string {
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "password.txt"), []byte(s.upstream.Password()+"\n"), 0o600))
	return []string{"REGISTRY=" + s.upstream.Target().Address, "ACCOUNT=" + s.upstream.Username, "SSL_CERT_FILE=" + s.upstream.CAFile}
}
