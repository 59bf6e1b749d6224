package settings

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
)

// A Secret holds 1 MiB. The operator's has the settings once. Helm's has them five times, compressed and in base64.
const (
	maxBytes           = 768 << 10
	maxCompressedBytes = 100 << 10
)

// checkSize refuses settings that Helm could not store, since it would then render nothing at all.
func (s *Settings) checkSize() error {
	encoded, err := json.Marshal(s)
	if err != nil || len(encoded) <= maxCompressedBytes {
		return err
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err = writer.Write(encoded)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	if len(encoded) > maxBytes || compressed.Len() > maxCompressedBytes {
		return fmt.Errorf("settings: take %d KiB, or %d KiB compressed, and the limits are %d and %d; shorten storage.source.images or the ca bundles",
			len(encoded)>>10, compressed.Len()>>10, maxBytes>>10, maxCompressedBytes>>10)
	}
	return nil
}
