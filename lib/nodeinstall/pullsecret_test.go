package nodeinstall

import (
	"testing"

	"github.com/distribution/reference"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoginsAreChosenAsAKubeletWould(t *testing.T) {
	const config = `{"auths":{
		"https://r.test/v2/":{"username":"host"}, "r.test/team":{"username":"team"}, "r.test:5000":{"username":"port"},
		"*.cloud.test":{"username":"star"}, "https://index.docker.io/v1/":{"username":"hub"}, "[fd00::1]:5000":{"username":"ip"}}}`
	for image, want := range map[string][]string{
		"r.test/team/agent": {"team", "host"}, "r.test/other/agent": {"host"}, "r.test:5000/agent": {"port"}, "[fd00::1]:5000/agent": {"ip"},
		"eu.cloud.test/agent": {"star"}, "a.eu.cloud.test/agent": {""}, "team/agent": {"hub"}, "r.test.example/agent": {""},
	} {
		name, err := reference.ParseDockerRef(image)
		require.NoError(t, err)
		logins, err := loginsFor(name, []byte(config))
		require.NoError(t, err)
		var got []string
		for _, login := range logins {
			got = append(got, login.GetUsername())
		}
		assert.Equal(t, want, got, image)
	}
}
