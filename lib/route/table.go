package route

import (
	"cmp"
	"strings"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/upstream"
)

// Table is a compiled layout. It must not be changed.
type Table struct {
	// Primary holds the sources of the primary set, in tiers of falling priority.
	Primary [][]upstream.Endpoint
	// Replicas are those of them that are the cluster's store.
	Replicas []upstream.Endpoint
	// Hosts holds every registry name that the node answers for, in lower case.
	Hosts map[string]*Host
}

// Role is what a host is to the layout. Where a host has several, the greatest counts.
type Role uint8

// Roles of a host.
const (
	// Recognised names primary images but is no source of them, like the upstream after an air gap.
	Recognised Role = iota + 1
	// Source is the upstream or one of its mirrors.
	Source
	// Replica is the address of a replica of the store.
	Replica
	// InCluster is the in-cluster address.
	InCluster
	// Routed is the match of an additional route.
	Routed
)

// Host is a registry name that the node answers for.
type Host struct {
	Role Role
	// Origin is where repositories outside the primary set go. Its Host is empty if they go nowhere.
	// For a Routed host it is the one source that may be sent a pod's own pull secret, if there is one.
	Origin upstream.Endpoint
	// Sources are the tiers of a Routed host.
	Sources [][]upstream.Endpoint
	// paths are the prefixes that name the primary set here, longest first.
	paths []string
}

// Way is how a request is served.
type Way string

// Ways, which are also the values of a metric label.
const (
	// Nowhere is for a registry or a repository that the layout does not name.
	Nowhere Way = "none"
	// ToPrimary uses Table.Primary.
	ToPrimary Way = "primary"
	// ToRoute uses Host.Sources.
	ToRoute Way = "route"
	// ToOrigin uses Host.Origin: the repository only shares its host with the primary set.
	ToOrigin Way = "origin"
)

// Decision is where a request goes.
type Decision struct {
	Way  Way
	Host *Host
	// Repository is relative to the path of the chosen sources.
	Repository string
}

// Decide routes a repository of the registry ns. An empty ns is the in-cluster address.
func (t *Table) Decide(ns, repository string) Decision {
	host := t.Hosts[strings.ToLower(cmp.Or(ns, platform.InClusterHost))]
	if host == nil {
		return Decision{Way: Nowhere}
	}
	if host.Role == Routed {
		return Decision{Way: ToRoute, Host: host, Repository: repository}
	}
	for _, path := range host.paths {
		if relative, ok := oci.CutPath(repository, path); ok {
			return Decision{Way: ToPrimary, Host: host, Repository: relative}
		}
	}
	if host.Origin.Host == "" {
		return Decision{Way: Nowhere, Host: host}
	}
	return Decision{Way: ToOrigin, Host: host, Repository: repository}
}
