package edit

import (
	"strings"
	"testing"
)

func TestPanicInTheLookupOfInodesIsAnError(t *testing.T) {
	deferred := deferPatches(nil, Destination{
		Notes:  Notes{InodeUses: []inodeUse{{Path: "/lib"}}},
		Locate: func(string) (string, string, error) { panic("bad path") },
	})
	if err := deferred.Apply(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "bad path") {
		t.Errorf("got %v", err)
	}
}
