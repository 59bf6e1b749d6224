package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"time"

	addon "github.com/flant/addon-operator/pkg/addon-operator"
	"github.com/flant/addon-operator/pkg/kube_config_manager/config"
	"github.com/flant/addon-operator/pkg/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/module"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
)

// followInterval is how often the watched ModuleConfig and the module's values are compared, in memory.
const followInterval = 100 * time.Millisecond

// alwaysEnabled is the settings backend of a module that has no settings.
type alwaysEnabled struct{}

func (alwaysEnabled) StartInformer(context.Context, chan config.Event) {}

func (alwaysEnabled) LoadConfig(context.Context, ...string) (*config.KubeConfig, error) {
	return kubeConfig(true, nil), nil
}

func (alwaysEnabled) SaveConfigValues(context.Context, string, utils.Values) (string, error) {
	return "", errors.New("hooks do not write settings")
}

func kubeConfig(enabled bool, values utils.Values) *config.KubeConfig {
	section := utils.NewModuleConfig(platform.Module, values)
	section.IsEnabled = &enabled
	all := config.NewConfig()
	all.Modules[platform.Module] = &config.ModuleKubeConfig{ModuleConfig: *section, Checksum: section.Checksum()}
	return all
}

// moduleConfig is the settings backend over ModuleConfig/registry. It passes on only valid settings, since
// invalid ones would block addon-operator's main queue, and keeps the module enabled until it has been removed
// from the nodes.
type moduleConfig struct {
	alwaysEnabled
	*process
	engine *addon.AddonOperator

	// settings and enabled are what addon-operator was last told.
	settings settings.Settings
	enabled  bool
	// read is the object that refusal is about.
	read    *unstructured.Unstructured
	refusal string
	// failedAt is when a status write last failed.
	failedAt time.Time
}

type moduleStatus struct {
	Version string `json:"version"`
	Message string `json:"message"`
}

func newModuleConfig(p *process) *moduleConfig {
	return &moduleConfig{process: p, settings: settings.Settings{Mode: v1alpha1.ModeUnmanaged}}
}

func moduleConfigRef() kube.Ref { return objects.Resource("ModuleConfig").Named(platform.Module) }

// LoadConfig resumes from what Helm last rendered, in case the ModuleConfig is invalid or gone.
func (m *moduleConfig) LoadConfig(ctx context.Context, _ ...string) (*config.KubeConfig, error) {
	stored, stateErr := m.api.Get(ctx, objects.Secret(platform.StateSecret))
	object, configErr := m.api.Get(ctx, moduleConfigRef())
	if err := errors.Join(stateErr, configErr); err != nil {
		return nil, err
	}
	if state := objects.Decode[lifecycle.State](objects.ReadData(stored), platform.StateKey); state != nil && state.Stage == lifecycle.Active {
		m.settings = state.Settings
	}
	m.take(object)
	if m.enabled = stored != nil || m.settings.Mode == v1alpha1.ModeManaged; !m.enabled {
		// The last process may have ended between the uninstall and the sweep.
		if err := module.Sweep(ctx, m.api); err != nil {
			return nil, err
		}
	}
	return m.kubeConfig(), nil
}

func (m *moduleConfig) kubeConfig() *config.KubeConfig {
	var values utils.Values
	_ = json.Unmarshal([]byte(objects.Encode(m.settings)), &values) // an object
	return kubeConfig(m.enabled, values)
}

// take adopts the settings of a ModuleConfig, which may be nil, or notes why it cannot.
func (m *moduleConfig) take(object *unstructured.Unstructured) {
	m.read, m.refusal = object, ""
	parsed, err := readSettings(object)
	m.metrics.hooks.GaugeSet(hook.MetricPrefix+"settings_valid", hook.Flag(err == nil), nil)
	if err != nil {
		m.refusal = settings.Refusal(err)
		return
	}
	m.settings = parsed
}

func readSettings(object *unstructured.Unstructured) (settings.Settings, error) {
	if object == nil || object.GetDeletionTimestamp() != nil {
		return settings.Settings{Mode: v1alpha1.ModeUnmanaged}, nil
	}
	return settings.OfModuleConfig(hook.Field(object, "spec"))
}

// StartInformer follows the ModuleConfig in the background.
func (m *moduleConfig) StartInformer(ctx context.Context, events chan config.Event) {
	informer := dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(m.config), v1alpha1.Resource("moduleconfigs"), "", 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = "metadata.name=" + platform.Module }).Informer()
	go informer.RunWithContext(ctx)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !informer.HasSynced() {
			return
		}
		item, _, _ := informer.GetStore().GetByKey(platform.Module)
		object, _ := item.(*unstructured.Unstructured)
		if changed := m.follow(ctx, object); changed {
			select {
			case events <- config.Event{Key: platform.Module, Op: config.EventUpdate, Config: m.kubeConfig()}:
			case <-ctx.Done():
			}
		}
	}, followInterval)
}

// follow reports on the ModuleConfig's status, and says whether addon-operator has to be told anything new.
func (m *moduleConfig) follow(ctx context.Context, object *unstructured.Unstructured) (changed bool) {
	oldSettings, wasEnabled := m.settings, m.enabled
	if object != m.read {
		m.take(object)
	}
	stage, message := m.progress()
	// Off counts only once the hooks have seen these very settings: it may be left from before a quick on and off.
	removed := stage == lifecycle.Off && reflect.DeepEqual(oldSettings, m.settings) && m.engine.IsStartupConvergeDone()
	m.enabled = m.settings.Mode == v1alpha1.ModeManaged || m.enabled && !removed

	if object != nil && time.Since(m.failedAt) > retryInterval {
		current := hook.Field(object, "status")
		next := moduleStatus{Version: strconv.Itoa(settings.Version), Message: cmp.Or(m.refusal, message)}
		if current.Get("version").String() != next.Version || current.Get("message").String() != next.Message {
			writes := []kube.Write{kube.UpdateStatus(moduleConfigRef(), next, next)}
			if next.Message != "" {
				subject := objects.Subject{Kind: object.GetKind(), Meta: metav1.ObjectMeta{Name: object.GetName(), UID: object.GetUID()}, Now: time.Now()}
				writes = append(writes, subject.Event(m.refusal != "", "StatusChanged", next.Message))
			}
			if err := kube.Apply(ctx, m.api, writes...); err != nil {
				m.failedAt = time.Now()
				m.Log.Error("cannot report on the ModuleConfig", "error", err)
			}
		}
	}
	return wasEnabled != m.enabled || !reflect.DeepEqual(oldSettings, m.settings)
}

// progress returns the stage that the hooks have reached, and what holds the module back.
func (m *moduleConfig) progress() (lifecycle.Stage, string) {
	running := m.engine.ModuleManager.GetModule(platform.Module)
	if running == nil || !m.enabled {
		return "", ""
	}
	internal := running.GetValues(false).GetKeySection("internal")
	stage, _ := internal["stage"].(string)
	message, _ := internal["message"].(string)
	if err := cmp.Or(running.GetModuleError(), running.GetLastHookError()); err != nil {
		message = "The module cannot be rendered: " + err.Error()
	}
	return lifecycle.Stage(stage), message
}
