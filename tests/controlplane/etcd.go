package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// RawValues returns what etcd holds below a prefix such as "/registry/secrets/", by the rest of each key.
func (c *ControlPlane) RawValues(ctx context.Context, prefix string) (map[string][]byte, error) {
	var answer struct{ KVs []struct{ Key, Value []byte } }
	err := c.askEtcd(ctx, "range", map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")}, &answer)
	values := map[string][]byte{}
	for _, pair := range answer.KVs {
		values[strings.TrimPrefix(string(pair.Key), prefix)] = pair.Value
	}
	return values, err
}

// Compact discards etcd's history, as the API server does every five minutes.
func (c *ControlPlane) Compact(ctx context.Context) error {
	var latest struct {
		Header struct {
			Revision string `json:"revision"`
		}
	}
	if err := c.askEtcd(ctx, "range", map[string][]byte{"key": []byte("/")}, &latest); err != nil {
		return err
	}
	return c.askEtcd(ctx, "compaction", latest.Header, &struct{}{})
}

func (c *ControlPlane) askEtcd(ctx context.Context, method string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL()+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s to %s", response.Status, method)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
