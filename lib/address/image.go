package address

import (
	"errors"
	"strings"
)

// CleanImage takes from an image name what pasting leaves around it: white space, quotes and a scheme such as
// docker://. It puts the host and a digest in lower case, and leaves checking the rest to the caller.
func CleanImage(typed string) (string, error) {
	image := strings.Trim(Trim(typed), "\"'“”‘’`,")
	if _, rest, found := strings.Cut(image, "://"); found {
		image = rest
	}
	name, dgst, pinned := strings.Cut(image, "@")
	if pinned && (strings.ContainsAny(dgst, "/@.") || !strings.HasPrefix(strings.ToLower(dgst), "sha")) {
		return "", errors.New("only a digest may follow @ in an image; leave out any user name and password")
	}
	if host, path, found := strings.Cut(name, "/"); found && strings.ContainsAny(host, ".:") {
		name = strings.ToLower(host) + "/" + path
	}
	if pinned {
		name += "@" + strings.ToLower(dgst)
	}
	return name, nil
}
