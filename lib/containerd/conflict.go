package containerd

import (
	"fmt"
	"path"
	"strings"
)

const (
	// maxNamedConflicts keeps a message readable.
	maxNamedConflicts = 5
	conflictsLead     = "Pulls bypass the agent where the module did not write containerd's configuration. To hand a registry over, remove its directory: "
)

// DescribeConflicts words conflicts for a node's status.
func DescribeConflicts(conflicts []Conflict) string {
	var paths []string
	for _, conflict := range conflicts[:min(len(conflicts), maxNamedConflicts)] {
		paths = append(paths, conflict.Path)
	}
	if more := len(conflicts) - len(paths); more > 0 {
		paths = append(paths, fmt.Sprintf("and %d more", more))
	}
	return conflictsLead + strings.Join(paths, ", ")
}

// FindConflict returns the directory that a message of DescribeConflicts names for a host. With none, possible
// says that the message leaves some out.
func FindConflict(message, host string) (dir string, possible bool) {
	host = strings.ToLower(host)
	for entry := range strings.SplitSeq(strings.TrimPrefix(message, conflictsLead), ", ") {
		if name := path.Base(entry); name == host || name == shadowOf(host) {
			return entry, true
		}
	}
	return "", strings.HasSuffix(message, " more")
}
