package inventory

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestIDsAsPeopleTypeThem(t *testing.T) {
	known := []client.ObjectKey{{Namespace: "shop", Name: "0cc7662e1c12519a"}, {Namespace: "lab", Name: "0cc7aaaaaaaaaaaa"}}
	for typed, want := range map[string]string{
		"0cc7662e1c12519a":   "shop/0cc7662e1c12519a <nil>",
		"0CC7A\r":            "lab/0cc7aaaaaaaaaaaa <nil>",
		"0cc7":               "give more of the ID",
		"0c":                 "give 4 to 16 hex digits",
		"":                   "is not a snapshot's ID",
		"deployment/web":     "is not a snapshot's ID",
		"0cc7662e1c12519a00": "is not a snapshot's ID",
		"ffff":               "there is no snapshot ffff",
	} {
		if got := fmt.Sprintln(pick(known, typed)); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}
