package syncer

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/wake"
)

const (
	// sliceManager is the same for all replicas, so that each leader's apply replaces the last one's.
	sliceManager = "registry-syncer"
	// sliceRefresh is how soon a slice that somebody changed is put right. An apply that changes nothing
	// writes nothing.
	sliceRefresh   = time.Minute
	requestTimeout = 5 * time.Second
)

// publishEndpoint keeps the push Service pointed at this replica until its term ends. The slice is
// then left for the next leader to replace: this replica refuses pushes from that moment anyway.
func (s *Syncer) publishEndpoint(term context.Context, c cluster) {
	if s.options.NodeIP.IsLoopback() {
		// The API server refuses such an endpoint.
		<-term.Done()
		return
	}
	var published, failing bool
	var dueAt time.Time
	for term.Err() == nil {
		changed := s.changed.Next()
		if st := s.snapshot(); st.leads() && (st.spec().Publish != published || time.Now().After(dueAt)) {
			published, dueAt = st.spec().Publish, time.Now().Add(sliceRefresh)
			err := s.applySlice(term, c, published)
			if err != nil && !failing && term.Err() == nil {
				s.log.Warn("cannot publish the push endpoint", "error", err)
			}
			if failing = err != nil; failing {
				dueAt = time.Time{}
			}
		}
		wake.Wait(term, time.Second, changed)
	}
}

func (s *Syncer) applySlice(ctx context.Context, c cluster, open bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	services := c.objects.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(platform.Namespace)
	service, err := services.Get(ctx, platform.PushService, metav1.GetOptions{})
	if err != nil {
		return err
	}
	slices := c.objects.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).Namespace(platform.Namespace)
	slice := pushSlice(service.GetUID(), s.options.NodeName, s.options.NodeIP, open)
	return serverSideApply(ctx, slices, slice.Name, sliceManager, slice)
}

func pushSlice(service types.UID, node string, address netip.Addr, open bool) discoveryv1.EndpointSlice {
	slice := discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
		ObjectMeta: metav1.ObjectMeta{
			Name: platform.PushEndpointSlice,
			Labels: map[string]string{
				discoveryv1.LabelServiceName: platform.PushService, discoveryv1.LabelManagedBy: sliceManager, platform.ModuleLabel: platform.Module,
			},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: platform.PushService, UID: service}},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("write"), Port: new(int32(platform.StoreWritePort))}},
		Endpoints:   []discoveryv1.Endpoint{},
	}
	if address.Is6() {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	if open {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address.String()}, NodeName: &node, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	return slice
}

func serverSideApply[T any](ctx context.Context, resource dynamic.ResourceInterface, name, manager string, object T, subresource ...string) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	_, err = resource.Patch(ctx, name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager, Force: new(true)}, subresource...)
	return err
}
