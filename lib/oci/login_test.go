package oci

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoginsAsPeopleTypeThem(t *testing.T) {
	assert.Equal(t, "Basic bWU6YTpiYw==", BasicAuthorization("me", "a:bc"))
	for encoded, want := range map[string][2]string{
		"bWU6YTpiYw==": {"me", "a:bc"}, "bWU6YTpiYw": {"me", "a:bc"}, " bWU6\r\nYTpiYw==\n": {"me", "a:bc"}, "Og==": {}, "": {}, "\n": {},
	} {
		username, password, err := DecodeLogin(encoded)
		require.NoError(t, err, encoded)
		assert.Equal(t, want, [2]string{username, password}, encoded)
	}
	for _, encoded := range []string{"bm8gY29sb24=", "me:secret", "="} {
		_, _, err := DecodeLogin(encoded)
		assert.EqualError(t, err, `is not base64("user:password")`, encoded)
	}
}
