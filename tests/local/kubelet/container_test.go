package kubelet

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestArgumentsAreMovedToTheNode(t *testing.T) {
	v := view{address: "127.1.2.3", root: "/pod", mounts: map[string]string{"/data": "/a", "/data/inner": "/b"}}
	for argument, want := range map[string]string{
		"operator":                "operator",
		"--dir=/data":             "--dir=/a",
		"--dir=/data/inner/x":     "--dir=/b/x",
		"--dir=/database":         "--dir=/pod/database",
		"--dir=/data/../../etc":   "--dir=/pod/etc",
		"--listen=:4288":          "--listen=127.1.2.3:4288",
		"--listen=127.0.0.1:5001": "--listen=127.1.2.3:5001",
		"--image=agent:1":         "--image=agent:1",
	} {
		assert.Equal(t, want, v.argument(argument))
	}
}

func TestVariablesExpandAsInAPod(t *testing.T) {
	assert.Equal(t, "n1 $(NODE) $(OTHER) $", expand("$(NODE) $$(NODE) $(OTHER) $$", map[string]string{"NODE": "n1"}))
}
