package tomledit

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Key is the path of a value or a table.
type Key []string

// With returns a longer key.
func (k Key) With(parts ...string) Key { return append(k[:len(k):len(k)], parts...) }

var bareKey = regexp.MustCompile(`^[\w-]+$`)

func (k Key) String() string {
	parts := slices.Clone(k)
	for i, part := range k {
		if !bareKey.MatchString(part) {
			parts[i] = Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// Table holds another program's settings, which have no type here because most are only carried along.
type Table = map[string]any

// Get returns the value at key. It is zero if there is none of that type.
func Get[T any](t Table, key ...string) T {
	for _, part := range key[:len(key)-1] {
		t, _ = t[part].(Table)
	}
	value, _ := t[key[len(key)-1]].(T)
	return value
}

// Strings returns the strings of the array at key.
func Strings(t Table, key ...string) (found []string) {
	for _, element := range Get[[]any](t, key...) {
		if text, ok := element.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

// Merge returns the tables laid over each other, at every depth. It shares no table with them.
func Merge(tables ...Table) Table {
	merged := Table{}
	for _, t := range tables {
		for name, value := range t {
			if inner, ok := value.(Table); ok {
				value = Merge(Get[Table](merged, name), inner)
			}
			merged[name] = value
		}
	}
	return merged
}

// Quote writes text as a basic string, which is the kind that operators' tools expect.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // TOML takes every escape of JSON, and wants one for DEL too
	return strings.ReplaceAll(string(quoted), "\x7f", `\u007f`)
}

// format writes a decoded value on one line.
func format(value any) string {
	if text, ok := value.(string); ok {
		return Quote(text)
	}
	var line strings.Builder
	// A value that did not encode would leave its key without one, and the edit would be refused.
	_ = toml.NewEncoder(&line).SetTablesInline(true).Encode(Table{"v": value})
	return strings.TrimSpace(strings.TrimPrefix(line.String(), "v ="))
}
