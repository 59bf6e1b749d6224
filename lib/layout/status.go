package layout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
)

func (p *planner) configStatus(storage *v1alpha1.RegistryStorage) v1alpha1.RegistryConfigStatus {
	status := v1alpha1.RegistryConfigStatus{
		ObservedGeneration: p.Config.Generation,
		Probe:              p.Config.Status.Probe,
		Conditions: v1alpha1.StampConditions(p.Config.Status.Conditions, p.Config.Generation, p.Now,
			p.valid(), p.upstreamValid(), p.storageConverged(storage)),
	}
	if upstream := p.upstream; upstream != nil {
		status.EffectiveUpstream = &v1alpha1.EffectiveUpstream{Host: upstream.Host, Path: upstream.Path, Scheme: upstream.Scheme, CA: upstream.CA}
		for _, mirror := range upstream.Mirrors {
			status.EffectiveUpstream.Mirrors = append(status.EffectiveUpstream.Mirrors, v1alpha1.EffectiveMirror(mirror.Address))
		}
		status.EffectiveUpstreamAuthDigest = p.authDigest()
	}
	return status
}

func (p *planner) authDigest() string {
	if len(p.credentials.NamedBy(p.upstream.Endpoints())) == 0 {
		return ""
	}
	hash := hmac.New(sha256.New, []byte(p.Access.DigestKey))
	for _, endpoint := range p.upstream.Endpoints() {
		hash.Write([]byte(p.credentials[endpoint.SecretKey()] + "\n"))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (p *planner) valid() v1alpha1.Condition {
	if p.invalid != nil {
		return v1alpha1.NewCondition(v1alpha1.ConditionValid, false, v1alpha1.ReasonInvalidSpec, "spec."+p.invalid.Error()+"; the previous layout stays")
	}
	message := ""
	if p.config.Mode == v1alpha1.ModeUnmanaged && !p.released && p.counted != nil {
		message = fmt.Sprintf("The layout stays while workloads name the in-cluster address: %s", p.counted.InCluster)
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionValid, true, v1alpha1.ReasonResolved, message)
}

func (p *planner) upstreamValid() v1alpha1.Condition {
	condition := func(status metav1.ConditionStatus, reason, message string) v1alpha1.Condition {
		return v1alpha1.Condition{Type: v1alpha1.ConditionUpstreamValid, Status: status, Reason: reason, Message: message}
	}
	holding := "no upstream is in effect"
	if p.upstream != nil {
		holding = "the cluster stays on " + p.upstream.Host + p.upstream.Path
	}
	previous := v1alpha1.FindCondition(p.Config.Status.Conditions, v1alpha1.ConditionUpstreamValid)
	probe := p.probe()
	switch {
	case p.invalid != nil:
		return condition(metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, "The spec is invalid; "+holding)
	case p.config.Mode == v1alpha1.ModeUnmanaged:
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonUnmanaged, "")
	case p.config.Primary.Upstream == nil && p.upstream == nil:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonAirGap, "")
	case p.config.Primary.Upstream == nil:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonHoldingLastKnownGood, "An air gap is asked for; until it is safe, "+holding)
	case probe == nil && p.adopted && previous.IsTrue(), probe != nil && probe.Reason == v1alpha1.ReasonProbed:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonProbed, "")
	case probe == nil:
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonProbing, "The upstream is being probed; "+holding)
	}
	return condition(metav1.ConditionFalse, probe.Reason, probe.Message+"; "+holding)
}

func (p *planner) storageConverged(storage *v1alpha1.RegistryStorage) v1alpha1.Condition {
	wanted := p.config.Mode == v1alpha1.ModeManaged && p.config.Storage.Cache
	switch {
	case storage != nil && (wanted || p.invalid != nil):
		return v1alpha1.FindCondition(storage.Status.Conditions, v1alpha1.ConditionStorageConverged)
	case storage != nil:
		return v1alpha1.NewCondition(v1alpha1.ConditionStorageConverged, false, v1alpha1.ReasonHoldingLastKnownGood, "The store stays until pulls are known to work without it")
	case wanted:
		return v1alpha1.NewCondition(v1alpha1.ConditionStorageConverged, false, v1alpha1.ReasonProbeFailed, "The cache starts when an upstream has passed its probe")
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionStorageConverged, true, v1alpha1.ReasonCacheDisabled, "")
}
