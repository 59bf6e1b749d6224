package store

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
)

func FuzzJournalReplaysSafeNamesAndOutlivesDamage(f *testing.F) {
	sum := `"` + digest.FromString("1").String() + `"`
	image, tag := `"manifest":{"digest":`+sum+`,"pushed":true}`, `"tag":{"name":"v1","digest":`+sum+`,"stamp":{"term":1,"seq":2}}`
	for _, seed := range []string{
		`{"format":1,"id":"A"}` + "\n" + `{"repository":"a",` + image + `,"at":"2000-01-01T00:00:00Z"}` + "\n" + `{"repository":"a",` + tag + "}\n",
		`{"repository":"a","tag":{"name":"v1","removed":true},"previous":` + sum + "}\n" + `{"checked":` + sum + "}\n\x00\x00",
		`{"repository":"a","tag":{"na`, `{"format":2}`, `{"repository":"../a",` + image + `}`,
		`{"repository":"a",` + image + `,"tag":{"name":"../../x","digest":` + sum + `}}`,
		`{"checked":"x"}`,
	} {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), "journal")
	f.Fuzz(func(t *testing.T, text []byte) {
		j := &journal{path: path}
		replay := func() (lines []string, unreadable int, err error) {
			x := newIndex()
			unreadable, err = j.replay(func(e entry) {
				if e.Manifest != nil {
					require.NoError(t, checkNames(e.Repository, e.Manifest.Digest))
				} else if e.Tag != nil {
					require.True(t, oci.ValidRepository(e.Repository) && oci.ValidTag(e.Tag.Name), e.Tag.Name)
				}
				x.apply(e)
				line, err := json.Marshal(e)
				require.NoError(t, err, "it could not be compacted")
				lines = append(lines, string(line))
			})
			return lines, unreadable, err
		}
		require.NoError(t, os.WriteFile(path, text, 0o600))
		before, damaged, err := replay()
		if err != nil {
			require.ErrorContains(t, err, "this release reads only")
			return
		}

		require.NoError(t, j.reopen())
		require.NoError(t, j.append([]entry{{Checked: digest.FromString("1")}}))
		require.NoError(t, j.close())
		after, unreadable, err := replay()
		require.NoError(t, err)
		require.Equal(t, append(before, `{"checked":`+sum+`}`), after)
		require.Equal(t, damaged, unreadable)

		require.NoError(t, os.WriteFile(path, []byte(strings.Join(after, "\n")), 0o600))
		again, unreadable, err := replay()
		require.NoError(t, err)
		require.Equal(t, after, again)
		require.Zero(t, unreadable)
	})
}
