package agent

import (
	"encoding/json"
	"errors"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/route"
)

// rendered is what the node's files must hold for a table and the agent's CA.
type rendered struct {
	table *route.Table
	ca    string

	hosts []containerd.HostDir
	// layout is nil for one that did not come from a RegistryNode.
	layout []byte
}

// writeFiles repairs the copy of the layout and containerd's files.
func (a *agent) writeFiles() (conflicts []containerd.Conflict, err error) {
	if ca := a.identity.Load().CA; a.rendered.table != a.table || a.rendered.ca != ca {
		if a.rendered, err = a.render(ca); err != nil {
			return nil, err
		}
	}
	var unsaved error
	if a.rendered.layout != nil {
		unsaved = nodefile.Write(a.config.LayoutCache, a.rendered.layout, 0o600)
	}
	sync := containerd.Sync
	if a.config.Deckhouse {
		sync = containerd.SyncPlatform
	}
	conflicts, err = sync(a.config.RegistryDir, a.rendered.hosts)
	return conflicts, errors.Join(unsaved, err)
}

func (a *agent) render(ca string) (rendered, error) {
	hosts, err := containerd.Render(a.table, containerd.Options{Dir: a.config.RegistryDir, Agent: a.address, AgentCA: ca, Default: a.config.Deckhouse})
	var layout []byte
	if err == nil && a.layout.UID != "" {
		layout, err = json.Marshal(a.layout)
	}
	if err != nil {
		return rendered{}, err
	}
	return rendered{table: a.table, ca: ca, hosts: hosts, layout: layout}, nil
}
