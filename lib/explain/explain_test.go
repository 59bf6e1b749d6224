package explain_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/explain"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/trace"
)

func TestParseImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for typed, want := range map[string]trace.Question{
		"nginx":                                     {Host: "docker.io", Repository: "library/nginx", Reference: "latest"},
		"\ufeff \"R.Test:5000/a/b:V1\"\r\n":         {Host: "r.test:5000", Repository: "a/b", Reference: "V1"},
		"“https://r.test/a:1”":                      {Host: "r.test", Repository: "a", Reference: "1"},
		"docker-pullable://r.test/a@" + digest:      {Host: "r.test", Repository: "a", Reference: digest},
		"[::1]:5000/a:1@" + strings.ToUpper(digest): {Host: "[::1]:5000", Repository: "a", Reference: digest},
	} {
		image, err := explain.ParseImage(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, image.Question)
	}
	for _, typed := range []string{"", "r.test/a/", "r.test/a b", "https://user:hunter2@r.test/a", "user:hunter2@localhost", "user:p@hunter2@r.test/a", "r.test/" + strings.Repeat("a", 300)} {
		_, err := explain.ParseImage(typed)
		require.Error(t, err, typed)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestVerdicts(t *testing.T) {
	type outcomes = []trace.Outcome
	for _, test := range []struct {
		way               route.Way
		replicas, outside outcomes
		agentErr          error
		verdict           explain.Verdict
		summary           string
	}{
		{route.ToPrimary, outcomes{trace.Unreachable, trace.Held}, outcomes{trace.Denied}, nil, explain.Pullable, "The replica serves"},
		{route.ToPrimary, nil, outcomes{trace.Unreachable, trace.Available}, nil, explain.Pullable, "The mirror serves"},
		{route.ToPrimary, outcomes{trace.Unreachable}, outcomes{trace.Denied}, nil, explain.Failing, "The upstream at outside refuses the credentials"},
		{route.ToPrimary, outcomes{trace.Unreachable}, outcomes{trace.NotFound}, nil, explain.Failing, "No source has this image"},
		{route.ToPrimary, outcomes{trace.NotFound}, outcomes{trace.RateLimited}, nil, explain.Failing, "limiting the rate"},
		{route.ToPrimary, outcomes{trace.NotFound, trace.NotFound}, nil, nil, explain.Failing, "does not hold this image"},
		// The replica that is away may be the one that has it.
		{route.ToPrimary, outcomes{trace.NotFound, trace.Unreachable}, nil, nil, explain.Failing, "The replica at inside cannot be used"},
		{route.ToPrimary, outcomes{trace.Failed}, outcomes{trace.Failed}, nil, explain.Failing, "The upstream at outside answers with an error"},
		{route.ToPrimary, outcomes{trace.NotFound}, outcomes{trace.NotAsked}, errors.New("down"), explain.Unknown, "could not be asked"},
		{route.ToRoute, nil, outcomes{trace.Untrusted}, nil, explain.Failing, "The registry at outside has a certificate"},
		{route.ToOrigin, nil, outcomes{trace.Denied}, nil, explain.Unknown, "the pod's own pull secret decides"},
		{route.Nowhere, nil, nil, nil, explain.NotRouted, "no part in this pull"},
	} {
		seen := explain.Seen{Trace: trace.Trace{Way: test.way}, AgentErr: test.agentErr}
		for _, outcome := range test.replicas {
			seen.Trace.Sources = append(seen.Trace.Sources, trace.Answer{Host: "inside", Replica: true, Outcome: outcome})
		}
		for _, outcome := range test.outside {
			seen.Trace.Sources = append(seen.Trace.Sources, trace.Answer{Host: "outside", Outcome: outcome})
		}
		explanation := explain.Of(overview.Observed{}, seen)
		assert.Equal(t, test.verdict, explanation.Verdict, test.summary)
		assert.Contains(t, explanation.Summary, test.summary)
	}
}

func seenAt(host string, way route.Way, outcome trace.Outcome) explain.Seen {
	return explain.Seen{
		Image: explain.Image{Question: trace.Question{Host: host}},
		Trace: trace.Trace{Way: way, Intercepted: true, Sources: []trace.Answer{{Host: "up.test", Outcome: outcome}}},
	}
}

func TestAPullThatBypassesTheAgentIsNotJudgedByIt(t *testing.T) {
	foreign := func(dirs ...string) v1alpha1.Condition {
		var conflicts []containerd.Conflict
		for _, dir := range dirs {
			conflicts = append(conflicts, containerd.Conflict{Path: "/etc/containerd/certs.d/" + dir})
		}
		return v1alpha1.NewCondition(v1alpha1.ConditionContainerdConfigured, false, v1alpha1.ReasonForeignHostsFile, containerd.DescribeConflicts(conflicts))
	}
	unused := v1alpha1.NewCondition(v1alpha1.ConditionContainerdConfigured, false, v1alpha1.ReasonHostsFilesUnused, "")
	for _, test := range []struct {
		host    string
		files   v1alpha1.Condition
		outcome trace.Outcome
		verdict explain.Verdict
		summary string
	}{
		{"up.test", foreign("a", "up.test"), trace.Available, explain.Unknown, "certs.d/up.test is not the module's"},
		{"up.test", foreign("up.test"), trace.NotFound, explain.Unknown, "bypass the agent"},
		{"up.test:5000", foreign("up.test_5000_"), trace.Available, explain.Unknown, "up.test_5000_ is not"},
		{"up.test", foreign("a", "b", "c", "d", "e", "up.test"), trace.Available, explain.Unknown, "may be one of them"},
		{"up.test", foreign("backup.test", "up.test:5000"), trace.Available, explain.Pullable, "serves"},
		{"up.test", unused, trace.Available, explain.Unknown, "does not use the agent"},
		{platform.InClusterHost, unused, trace.Available, explain.Failing, "does not use the agent"},
	} {
		seen := seenAt(test.host, route.ToPrimary, test.outcome)
		seen.Agent.Status.Conditions = []v1alpha1.Condition{test.files}
		explanation := explain.Of(overview.Observed{}, seen)
		assert.Equal(t, test.verdict, explanation.Verdict, test.summary)
		assert.Contains(t, explanation.Summary, test.summary)
	}
}

func TestADenialIsFinalOnlyWhereNoPullSecretIsUsed(t *testing.T) {
	for _, test := range []struct {
		host    string
		way     route.Way
		verdict explain.Verdict
		words   string
	}{
		{"up.test", route.ToPrimary, explain.Unknown, "pull secret decides"},
		{"up.test", route.ToOrigin, explain.Unknown, "pull secret decides"},
		{"up.test", route.ToRoute, explain.Failing, "pull secret is not used"},
		{"former.test", route.ToPrimary, explain.Failing, "pull secret is not used"},
		{platform.InClusterHost, route.ToPrimary, explain.Failing, "pull secret is not used"},
		{platform.InClusterHost, route.ToOrigin, explain.Failing, "pull secret is not used"},
	} {
		explanation := explain.Of(overview.Observed{}, seenAt(test.host, test.way, trace.Denied))
		assert.Equal(t, test.verdict, explanation.Verdict, "%s by %s", test.host, test.way)
		assert.Contains(t, explanation.Summary+explanation.Advice, test.words)
	}

	rejected := overview.Observed{Upstreams: []v1alpha1.RegistryUpstream{{Spec: v1alpha1.RegistryUpstreamSpec{Match: "up.test"}}}}
	seen := seenAt("up.test", route.Nowhere, "")
	seen.Trace = trace.Trace{Way: route.Nowhere}
	explanation := explain.Of(rejected, seen)
	assert.Equal(t, explain.Unknown, explanation.Verdict)
	assert.Contains(t, explanation.Summary, "No route is in effect")
}

func TestAPullSecretDecidesOnARouteToItsOwnHostWithNoLogin(t *testing.T) {
	login := &v1alpha1.AuthRef{SecretRef: &v1alpha1.SecretKeyRef{Key: "key"}}
	for _, test := range []struct {
		match   string
		auth    *v1alpha1.AuthRef
		verdict explain.Verdict
	}{{"up.test", nil, explain.Unknown}, {"up.test", login, explain.Failing}, {"vendor.test", nil, explain.Failing}} {
		routed := v1alpha1.Route{Match: test.match}
		routed.Host, routed.Auth = "up.test", test.auth
		seen := seenAt(test.match, route.ToRoute, trace.Denied)
		seen.Agent.Spec.AdditionalRoutes = []v1alpha1.Route{routed}
		assert.Equal(t, test.verdict, explain.Of(overview.Observed{}, seen).Verdict, "%+v", test)
	}
}

func TestARouteWhoseEditWasRejectedIsStillNamed(t *testing.T) {
	rejected := func(name, reason string) (upstream v1alpha1.RegistryUpstream) {
		upstream.Name, upstream.Spec.Match = name, "up.test"
		upstream.Status.Conditions = []v1alpha1.Condition{v1alpha1.NewCondition(v1alpha1.ConditionAccepted, false, reason, "")}
		return upstream
	}
	observed := overview.Observed{Upstreams: []v1alpha1.RegistryUpstream{
		rejected("late", v1alpha1.ReasonMatchConflict), rejected("vendor", v1alpha1.ReasonProbeFailed),
	}}
	assert.Contains(t, explain.Of(observed, seenAt("up.test", route.ToRoute, trace.Denied)).Advice, "in RegistryUpstream/vendor")
}
