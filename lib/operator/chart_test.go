package operator

import (
	"encoding/base64"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/flant/addon-operator/pkg/utils"
	"github.com/flant/addon-operator/pkg/values/validation"
	"github.com/flant/kube-client/manifest"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"sigs.k8s.io/yaml"

	"example.com/registry"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/hooks/module"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/settings"
)

func schemas(t *testing.T) *validation.SchemaStorage {
	config, err := registry.Chart.ReadFile("openapi/config-values.yaml")
	require.NoError(t, err)
	values, err := registry.Chart.ReadFile("openapi/values.yaml")
	require.NoError(t, err)
	storage, err := validation.NewSchemaStorage(config, values)
	require.NoError(t, err)
	return storage
}

func values(t *testing.T, text string) (parsed utils.Values) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
	return parsed
}

// render runs the module hooks on settings, then Helm on their values, and returns the objects by Kind/name.
func render(t *testing.T, settings string, global utils.Values) map[string]gjson.Result {
	all := hooktest.Values(t, module.Hooks(module.Images{Controller: "c:1", Agent: "a:1", Syncer: "s:1"}), hooktest.Step{Settings: values(t, settings), Global: global})
	require.NoError(t, schemas(t).ValidateValues("registry", all))
	var files []*loader.BufferedFile
	require.NoError(t, fs.WalkDir(registry.Chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			file := &loader.BufferedFile{Name: path}
			file.Data, err = registry.Chart.ReadFile(path)
			files = append(files, file)
		}
		return err
	}))
	chart, err := loader.LoadFiles(files)
	require.NoError(t, err)
	context, err := chartutil.ToRenderValues(chart, all, chartutil.ReleaseOptions{Name: "registry"}, nil)
	require.NoError(t, err)
	texts, err := engine.Render(chart, context)
	require.NoError(t, err)

	rendered := map[string]gjson.Result{}
	for name, text := range texts {
		manifests, err := manifest.ListFromYamlDocs(text)
		require.NoError(t, err, name)
		for _, object := range manifests {
			rendered[object.Kind()+"/"+object.Name()] = gjson.Parse(objects.Encode(object))
		}
	}
	return rendered
}

const direct = "mode: Managed\nprimary: {upstream: {host: r.example}}\n"

func TestUnmanagedRendersNothing(t *testing.T) {
	require.Empty(t, render(t, "mode: Unmanaged", nil))
}

func TestTheChartNeedsOnlyKubernetes(t *testing.T) {
	require.NotContains(t, render(t, direct, nil), "StatefulSet/registry-storage")
	cached := render(t, direct+"storage: {cache: true}", nil)
	require.Contains(t, cached, "StatefulSet/registry-storage")
	require.NotContains(t, cached, "Ingress/registry-push")
	for name, object := range cached {
		version := object.Get("apiVersion").String()
		require.True(t, chartutil.DefaultVersionSet.Has(version) || name == "RegistryConfig/registry", name)
		require.Equal(t, "registry", object.Get("metadata.labels.module").String(), name)
		require.NotContains(t, object.Get("rules").Raw, `"*"`, name)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const password = "[{{ .Values }}: \"#\n---\n\\ $(HOME) \u2028"
	rendered := render(t, `{mode: Managed, primary: {upstream: {host: r, auth: {username: "007", password: `+objects.Encode(password)+`}}}, proxy: {httpsProxy: "http://u:$x@p"}}`, nil)
	auth := rendered["RegistryConfig/registry"].Get("spec.primary.upstream.auth")
	require.Equal(t, password, auth.Get("password").String())
	require.Equal(t, `"007"`, auth.Get("username").Raw)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte("http://u:$x@p")), rendered["Secret/registry-proxy"].Get("data.httpsProxy").String())
}

func TestAProxysPasswordIsOnlyInSecrets(t *testing.T) {
	rendered := render(t, direct+"storage: {cache: true}\nproxy: {httpsProxy: 'http://u:proxy-secret@p'}", nil)
	for _, name := range []string{"Deployment/registry-controller", "StatefulSet/registry-storage", "DaemonSet/registry-agent-installer"} {
		env := rendered[name].Get("spec.template.spec.containers.0.env")
		require.Equal(t, `["registry-proxy","httpsProxy"]`, env.Get(`#(name=="HTTPS_PROXY").valueFrom.secretKeyRef.[name,key]`).Raw, name)
		require.NotEmpty(t, env.Get(`#(name=="PROXY_REVISION").value`).String(), name)
	}
	for name, object := range rendered {
		require.NotContains(t, object.Raw, "proxy-secret", name)
	}
}

func TestIngress(t *testing.T) {
	const cached = direct + "storage: {cache: true}\n"
	own := render(t, cached+"ingressHost: push.example\nwhitelistSourceRanges: [10.0.0.0/8, 192.0.2.1]", nil)["Ingress/registry-push"]
	require.Equal(t, "push.example", own.Get("spec.tls.0.hosts.0").String())
	require.Equal(t, "letsencrypt", own.Get(`metadata.annotations.cert-manager\.io/cluster-issuer`).String())
	require.Contains(t, own.Get("metadata.annotations").Raw, "10.0.0.0/8,192.0.2.1")

	global := values(t, "modules: {publicDomainTemplate: '%s.d8.example', ingressClass: nginx, https: {mode: Disabled}}")
	platform := render(t, cached, global)["Ingress/registry-push"].Get("spec")
	require.Equal(t, `["registry.d8.example","nginx"]`, platform.Get("[rules.0.host,ingressClassName,tls]").Raw)
	custom := render(t, cached+"https: {mode: CustomCertificate, customCertificate: {secretName: mine}}", global)["Ingress/registry-push"]
	require.Equal(t, "mine", custom.Get("spec.tls.0.secretName").String())
	require.NotContains(t, render(t, direct+"storage: {cache: true, publish: false}", global), "Ingress/registry-push")
}

// Settings that our parser passes and the schema refuses would block addon-operator's main queue.
func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	every, err := os.ReadFile("../settings/testdata/canonical.yaml")
	require.NoError(t, err)
	valid := []string{string(every), "mode: Unmanaged", direct, "{mode: Managed, storage: {cache: true, source: {}}}"}
	for _, text := range slices.Concat(valid, []string{
		"mode: Managed", "{mode: Managed, storage: {cache: true}}", "storage: {cache: true}", "unknown: 1",
		direct + "storage: {size: 1GB}", "{mode: Managed, primary: {upstream: {path: a}}}",
	}) {
		document := values(t, text)
		parsed, parseErr := settings.Parse([]byte(objects.Encode(document)))
		if parseErr == nil {
			document = values(t, objects.Encode(parsed))
		}
		schemaErr := schemas(t).ValidateConfigValues("registry", utils.Values{"registry": map[string]any(document)})
		require.Equal(t, slices.Contains(valid, text), parseErr == nil, "%s: %v", text, parseErr)
		require.Equal(t, slices.Contains(valid, text), schemaErr == nil, "%s: %v", text, schemaErr)
	}
}
