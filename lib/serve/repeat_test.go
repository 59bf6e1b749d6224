package serve_test

import (
	"bytes"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

func TestADamagedLayerIsNotSentToTheSameClientTwice(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c, layer := reader(t, r), storetest.Bytes("layer", 512<<10)
	sound := storetest.New("sound", storetest.Bytes("other", 512<<10)).Push(t, r.Store, repo, "v1")
	damaged := storetest.New("damaged", layer).Push(t, r.Store, repo, "v2")
	soundPath, damagedPath := base+"/blobs/"+string(sound.Layer()), base+"/blobs/"+string(damaged.Layer())
	flipped := bytes.Clone(layer)
	flipped[1000] ^= 1
	require.NoError(t, os.WriteFile(storetest.BlobFile(r.Path, damaged.Layer()), flipped, 0o644))

	c.get(damagedPath).is(http.StatusOK)
	c.get(damagedPath).refuses(http.StatusNotFound, oci.BlobUnknown)
	c.get(soundPath).is(http.StatusOK)
	c.get(soundPath).is(http.StatusOK)
}
