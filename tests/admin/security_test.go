//go:build integration

package admin

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorization "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/migrate"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/local"
)

// testReaders holds the table in docs/security.md against the API server's own decisions, and looks for the
// passwords in objects that the table does not list.
func testReaders(t *testing.T, c *local.Cluster, passwords ...string) {
	account := func(name string) authorization.SubjectAccessReviewSpec {
		return authorization.SubjectAccessReviewSpec{User: "system:serviceaccount:d8-system:" + name, Groups: []string{"system:serviceaccounts"}}
	}
	readers := map[string]authorization.SubjectAccessReviewSpec{
		"operator": account(platform.OperatorWorkload), "controller": account(platform.ControllerWorkload),
		"replicas": account(platform.StoreWorkload), "metrics": account(platform.MetricsWorkload),
		"nodes": {User: "system:node:one-with-no-pods", Groups: []string{"system:nodes"}}, "anyone": {User: "anyone"},
	}
	canRead := func(review authorization.SubjectAccessReviewSpec, object authorization.ResourceAttributes) bool {
		review.Groups = append(review.Groups, "system:authenticated")
		return slices.ContainsFunc([]string{"get", "list", "watch"}, func(verb string) bool {
			object.Verb, review.ResourceAttributes = verb, &object
			answer, err := c.Clientset.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorization.SubjectAccessReview{Spec: review}, metav1.CreateOptions{})
			require.NoError(t, err)
			return answer.Status.Allowed
		})
	}

	// With that right it could make itself a token of any account in the namespace.
	creation := readers["controller"]
	creation.ResourceAttributes = &authorization.ResourceAttributes{Verb: "create", Resource: "secrets", Namespace: platform.Namespace}
	answer, err := c.Clientset.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorization.SubjectAccessReview{Spec: creation}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.False(t, answer.Status.Allowed, "the controller may create any Secret")

	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(secrets|registry[a-z]+|moduleconfigs)/([^`]+)` \\|[^|]+\\| ([^|]+) \\|$").FindAllStringSubmatch(read(t, "../../docs/security.md"), -1) {
		object := authorization.ResourceAttributes{Group: v1alpha1.Group, Resource: row[1], Name: row[2]}
		if object.Resource == "secrets" {
			object.Group, object.Namespace = "", platform.Namespace
		}
		var allowed []string
		for name, reader := range readers {
			if canRead(reader, object) {
				allowed = append(allowed, name)
			}
		}
		assert.ElementsMatch(t, strings.Split(row[3], ", "), allowed, row[0])
		listed = append(listed, row[1]+"/"+strings.TrimSuffix(row[2], "*"))
	}
	isListed := func(object string) bool {
		return slices.ContainsFunc(listed, func(prefix string) bool { return strings.HasPrefix(object, prefix) })
	}

	push, err := c.Secret(t.Context(), platform.PushSecret)
	require.NoError(t, err)
	pull, err := c.Secret(t.Context(), platform.StoreClientSecret)
	require.NoError(t, err)
	var needles []string
	for _, password := range append(passwords, string(push["password"]), string(pull["password"])) {
		needles = append(needles, password)
		// In base64, whatever precedes it.
		for skip := range 3 {
			needles = append(needles, base64.StdEncoding.EncodeToString([]byte(password[skip:skip+15])))
		}
	}
	stored, err := c.RawValues(t.Context(), "/registry/")
	require.NoError(t, err)
	var holders int
	for key, value := range stored {
		object := strings.Replace(strings.TrimPrefix(key, v1alpha1.Group+"/"), platform.Namespace+"/", "", 1)
		if strings.HasPrefix(object, "secrets/") || slices.ContainsFunc(needles, func(needle string) bool { return strings.Contains(string(value), needle) }) {
			holders++
			assert.True(t, isListed(object), "%s holds a credential, and the manual does not say so", key)
		}
	}
	assert.GreaterOrEqual(t, holders, 10)
}

// testMigrationCoversSecrets makes sure that no Secret of a running module is lost with an old key.
func testMigrationCoversSecrets(t *testing.T, c *local.Cluster) {
	migrator, err := migrate.New(c.Admin)
	require.NoError(t, err)
	selections, err := migrator.ModuleObjects(t.Context())
	require.NoError(t, err)
	var selectors []string
	for _, selection := range selections {
		if selection.Resource.Resource == "secrets" {
			selectors = append(selectors, selection.Labels)
		}
	}
	secrets, err := c.Clientset.CoreV1().Secrets(platform.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, secret := range secrets.Items {
		assert.True(t, slices.ContainsFunc(selectors, func(text string) bool {
			selector, err := labels.Parse(text)
			return err == nil && selector.Matches(labels.Set(secret.Labels))
		}), "migrate-storage would pass over %s", secret.Name)
	}
}
