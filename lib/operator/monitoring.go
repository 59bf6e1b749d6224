package operator

import (
	"errors"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
)

// monitoringKinds are those that the chart renders only where the cluster has them.
func monitoringKinds() []kube.Ref {
	const version = "monitoring.coreos.com/v1"
	return []kube.Ref{{APIVersion: version, Kind: "PodMonitor"}, {APIVersion: version, Kind: "PrometheusRule"}}
}

// forgetRemovedKinds takes objects whose CRD is gone out of Helm's record. Helm neither upgrades nor uninstalls a
// release that has any, so removing Prometheus would freeze the module's settings.
func (p *process) forgetRemovedKinds(served []kube.Ref) error {
	client, err := core.NewForConfig(p.config)
	if err != nil {
		return err
	}
	records := storage.Init(driver.NewSecrets(client.Secrets(platform.Namespace)))
	history, err := records.History(platform.Module)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil
	}
	for _, revision := range history {
		if dropKinds(revision, func(kind kube.Ref) bool {
			return slices.Contains(monitoringKinds(), kind) && !slices.Contains(served, kind)
		}) {
			err = errors.Join(err, records.Update(revision))
		}
	}
	return err
}

func dropKinds(revision *release.Release, gone func(kube.Ref) bool) (changed bool) {
	const separator = "\n---\n"
	documents := strings.Split(revision.Manifest, separator)
	kept := slices.DeleteFunc(slices.Clone(documents), func(document string) bool {
		var kind kube.Ref
		return yaml.Unmarshal([]byte(document), &kind) == nil && gone(kind)
	})
	revision.Manifest = strings.Join(kept, separator)
	return len(kept) < len(documents)
}
