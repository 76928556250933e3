// Package exchange holds the annotations by which nodes, the controller and the command line talk
// to each other. Releases of different ages read them, so a field is only ever added.
package exchange

import (
	"encoding/json"
	"strings"
)

// Encode returns an annotation's value. All of this package's types can be encoded.
func Encode[T Request | PodReport | NodeInfo | Lifecycles | Pushes | Prefetch | Copies | Search | Future](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// decode reports false for an annotation that is missing, or that somebody has garbled.
func decode[T any](text string) (value T, ok bool) {
	if json.Unmarshal([]byte(text), &value) != nil {
		return *new(T), false
	}
	return value, true
}

// Annotations is a change to an object's annotations. A nil value removes its key.
type Annotations map[string]*string

// Patch returns the change as a merge patch. A UID keeps it off a later object of the same name.
func (a Annotations) Patch(uid string) []byte {
	var patch struct {
		Metadata struct {
			UID         string      `json:"uid,omitempty"`
			Annotations Annotations `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = uid
	patch.Metadata.Annotations = a
	encoded, _ := json.Marshal(patch) // strings always encode
	return encoded
}

// under returns the annotations whose keys have a prefix, by the rest of the key.
func under(prefix string, annotations map[string]string) map[string]string {
	found := map[string]string{}
	for key, value := range annotations {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			found[rest] = value
		}
	}
	return found
}
