// Package platform holds the names, ports and paths that the module's programs and Deckhouse agree on.
package platform

// Module is the name of the module, its ModuleConfig, its Helm release and its singleton resources.
const Module = "registry"

// Namespace holds every namespaced object of the module except the agent's mirror pods.
const Namespace = "d8-system"

// The in-cluster address. Image references are built from it; nodes never dial it.
const (
	ServiceName      = "registry.d8-system.svc"
	InClusterHost    = ServiceName + ":5001"
	InClusterPath    = "system/deckhouse"
	InClusterAddress = InClusterHost + "/" + InClusterPath
)

// Listening ports.
const (
	AgentPort           = 5001
	AgentMetricsPort    = 4286
	StoreReadPort       = 4281
	StoreWritePort      = 4283
	StoreMetricsPort    = 4284
	MetricsGatePort     = 4285
	OperatorMetricsPort = 4287
)

// Accounts of the store.
const (
	ReadAccount = "registry-ro"
	PushAccount = "registry-rw"
	SyncAccount = "registry-sync"
)

// Secrets.
const (
	// ResolvedAuthSecret holds every credential that a layout names, each as base64("user:password").
	ResolvedAuthSecret = "registry-resolved-auth"
	// StoreAccessSecret holds what a replica needs to serve: see the Access keys.
	StoreAccessSecret = "registry-storage-access"
	// StoreClientSecret holds ca.crt, username, password and addresses for readers of the store.
	StoreClientSecret = "registry-storage-client"
	// PushSecret holds username and password of the push account.
	PushSecret = "registry-storage-push"
	// PushClientSecret holds tls.crt, tls.key and ca.crt for the write listener.
	PushClientSecret = "registry-storage-ingress-client"
)

// Keys of StoreAccessSecret.
const (
	AccessTrustKey        = "ca.crt"
	AccessSignerCertKey   = "signer.crt"
	AccessSignerKeyKey    = "signer.key"
	AccessReadPasswordKey = "read-password"
	AccessPushPasswordKey = "push-password"
	AccessSyncPasswordKey = "sync-password"
)

// Leases. The holder is a node name.
const (
	LeaderLease     = "registry-storage"
	CollectionLease = "registry-storage-gc"
)

// Workloads. Their pods carry the name in the label AppLabel.
const (
	AppLabel           = "app"
	OperatorWorkload   = "registry-operator"
	ControllerWorkload = "registry-controller"
	StoreWorkload      = "registry-storage"
	AgentWorkload      = "registry-agent"
	InstallerWorkload  = "registry-agent-installer"
	CleanerWorkload    = "registry-agent-cleaner"
	MetricsWorkload    = "registry-metrics"
	// SyncerContainer is the container of StoreWorkload that runs the syncer.
	SyncerContainer = "syncer"
)

// ModuleLabel is set to Module on everything that the module creates.
const ModuleLabel = "module"

// The published push endpoint.
const (
	PushService       = "registry-push"
	PushEndpointSlice = "registry-push-leader"
)

// LayoutConfigMap records the layout in effect; LayoutKey holds it as a RegistryNode spec in JSON.
const (
	LayoutConfigMap = "registry-layout"
	LayoutKey       = "layout.json"
)

// UsageConfigMap holds, under UsageKey, the controller's count of the images that workloads name.
const (
	UsageConfigMap = "registry-usage"
	UsageKey       = "usage.json"
)

// CollectionsConfigMap records which triggers of a collection have fired.
const CollectionsConfigMap = "registry-collections"

// The operator's own Secrets, and their keys.
const (
	// StateSecret holds the state in effect. It exists for as long as the module does.
	StateSecret = "registry-state"
	StateKey    = "state.json"
	// PKISecret holds the store's authorities and passwords.
	PKISecret = "registry-pki"
	PKIKey    = "pki.json"
)

// Default store paths on a node.
const (
	StorePath       = "/opt/deckhouse/registry"
	EngineStorePath = "/var/lib/deckhouse/registry"
)

// InstallerProgram installs the agent. It lies at the root of the syncer's image.
const InstallerProgram = "registry-installer"

// BuildTags returns the tags to compile a program with. gRPC's tracing pages use templates, which
// make the linker keep every exported method, and would add a fifth to the installer on every node.
func BuildTags(program string) string {
	if program == InstallerProgram {
		return "grpcnotrace"
	}
	return ""
}
