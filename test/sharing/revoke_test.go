package sharing_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

type listed struct {
	ID         string
	Nodes      []string
	InRegistry bool
}

// awaitListed waits for one snapshot with those nodes, and then "true" if the registry has it too.
func awaitListed(s *kube.Space, want string) (id string) {
	s.Eventually("the list", func() error {
		var rows []listed
		out := rekindle(s, "list", "-o", "json")
		if err := json.NewDecoder(strings.NewReader(out)).Decode(&rows); err != nil || len(rows) != 1 {
			return fmt.Errorf("it is %s (%w)", out, err)
		}
		if id = rows[0].ID; fmt.Sprint(rows[0].Nodes, rows[0].InRegistry) != want {
			return fmt.Errorf("it is %+v, want %s", rows, want)
		}
		return nil
	})
	return id
}

func TestRevokeReachesEveryNodeAndTheRegistry(t *testing.T) {
	s := kube.NewSpace(t)
	s.Deploy(on(source))
	first := s.NewPods(1)[0].Captured()
	awaitListed(s, "["+source+"] true")
	token := first.Token()
	assert.Equal(t, "token", s.Run(on(other)).Restored().Token(), token)
	id := awaitListed(s, fmt.Sprint([]string{other, source}, true))
	s.Kubectl("scale", "deployment/web", "--replicas=0")
	s.Kubectl("wait", "--for=delete", "pod/"+first.Name)
	says(t, rekindle(s, "status", "deployment/web", "-o", "json"), `"registry": "Pushed"`)

	// With no -n, it is found in any namespace.
	out, err := exec.CommandContext(t.Context(), "rekindle", "revoke", id).CombinedOutput()
	says(t, fmt.Sprint(string(out), err), "is revoked")
	awaitCopies(t, s, 0, 0)
	s.Kubectl("delete", "snapshotrevocation", id) // so that a copy in the registry would be restored
	s.Run(on(other)).Expect(kube.Restored, "False", "NoSnapshot", "registry has none")
}

func TestASnapshotThatLeftTheRegistryIsNotCalledPushed(t *testing.T) {
	s := kube.NewSpace(t)
	s.Run(on(other)).Captured()
	id := awaitListed(s, "["+other+"] true")
	cfg, _ := config.Load(config.Path)
	own, _ := store.Store(cfg.StoreDir).Lookup(s.Name, id)
	session, err := (&registry.Client{Config: cfg}).Open()
	assert.Must(t, err)
	assert.Must(t, session.Withdraw(t.Context(), own))     // as `rekindle rm --from-registry` on another node does
	assert.Must(t, testenv.Rekindled.Restart(t.Context())) // which would otherwise look again only after some minutes
	awaitListed(s, "["+other+"] false")
}
