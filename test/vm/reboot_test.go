package vm_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

func TestSnapshotOutlivesAReboot(t *testing.T) {
	s := newSpace(t)
	source := s.Run(template()).Captured()
	token := source.Token()
	s.Kubectl("delete", "pod", source.Name)
	if err := testenv.RebootGuest(t.Context()); err != nil {
		t.Fatal(err)
	}
	assert.Equal(t, "token", s.Run(template()).Restored().Ready().Token(), token)
}
