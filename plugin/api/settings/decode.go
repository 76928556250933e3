package settings

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/rekindle-dev/rekindle/hooks"
)

// decode fills target from node, by the target's JSON names. The libraries' decoders will not do:
// their errors lack the field's path, and they take the last of two spellings and retype scalars.
func decode(field string, node *yaml.Node, target reflect.Value) error {
	if isNull(node) {
		return nil
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return decode(field, node, target.Elem())
	case reflect.Struct:
		return decodeStruct(field, node, target)
	case reflect.Slice:
		return decodeStrings(field, node, target)
	default:
		return decodeScalar(field, node, target)
	}
}

// decodeStruct goes on after an error, so that a container's name is known wherever it stands.
func decodeStruct(field string, node *yaml.Node, target reflect.Value) error {
	keys := jsonNames(target.Type())
	if node.Kind != yaml.MappingNode {
		return invalid(field, "must be a mapping; write it with keys from: %s", strings.Join(keys, ", "))
	}
	values, firstErr := valuesByKey(field, node, target.Type())
	for i, value := range values {
		if value != nil {
			firstErr = cmp.Or(firstErr, decode(joinField(field, keys[i]), value, target.Field(i)))
		}
	}
	return firstErr
}

// valuesByKey returns a mapping's value for each field of a struct, or nil where it has none.
func valuesByKey(field string, mapping *yaml.Node, structType reflect.Type) (values []*yaml.Node, firstErr error) {
	keys := jsonNames(structType)
	values = make([]*yaml.Node, len(keys))
	var merge *yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		var err error
		i := slices.IndexFunc(keys, func(known string) bool { return fold(known) == fold(key.Value) })
		switch {
		case key.Tag == mergeTag && merge == nil:
			merge = value
		case key.Tag == mergeTag:
			err = invalid(field, "<< is given twice; list the aliases after one, as in <<: [*a, *b]")
		case i < 0:
			err = unknownKey(field, key.Value, structType)
		case values[i] != nil:
			err = invalid(joinField(field, keys[i]), "is given twice; keep one")
		default:
			values[i] = value
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if merge != nil {
		firstErr = cmp.Or(firstErr, mergeValues(field, merge, structType, values))
	}
	return values, firstErr
}

// mergeValues applies YAML's "<<": it fills the gaps in values, and earlier sources win.
func mergeValues(field string, merge *yaml.Node, structType reflect.Type, values []*yaml.Node) error {
	sources := []*yaml.Node{merge}
	if merge.Kind == yaml.SequenceNode {
		sources = merge.Content
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return invalid(field, "<< merges only mappings; give it the alias of one")
		}
		inherited, err := valuesByKey(field, source, structType)
		if err != nil {
			return err
		}
		for i := range values {
			values[i] = cmp.Or(values[i], inherited[i])
		}
	}
	return nil
}

func unknownKey(field, key string, structType reflect.Type) error {
	known := jsonNames(structType)
	// A misplaced comma or bracket turns an argument or a NAME=value into a key.
	_, isSlip := closest(key, known)
	mayBeSecret := structType == reflect.TypeFor[hooks.Exec]() && !isSlip ||
		strings.ContainsFunc(fold(key), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if mayBeSecret {
		return invalid(field, "has an unknown key; put a space after each colon, and use only: %s", strings.Join(known, ", "))
	}
	return invalid(field, "unknown key %.48q; %s", key, suggest(key, known))
}

func jsonNames(structType reflect.Type) []string {
	names := make([]string, structType.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(structType.Field(i).Tag.Get("json"), ",")
	}
	return names
}

// decodeStrings takes one word in place of a list. It splits no sentence: that is a shell's job.
func decodeStrings(field string, node *yaml.Node, target reflect.Value) error {
	items := node.Content
	switch {
	case node.Kind == yaml.ScalarNode && !strings.ContainsFunc(node.Value, unicode.IsSpace):
		items = []*yaml.Node{node}
	case node.Kind != yaml.SequenceNode:
		return invalid(field, "must be a list; write it as [first, second]")
	}
	values := reflect.MakeSlice(target.Type(), len(items), len(items))
	for i, item := range items {
		// YAML reads a lone ! or &word as an empty value, and leaves no other trace of it.
		vanished := item.Value == "" && item.Style == 0 && (item.Line > 0 || isNull(item))
		if item.Kind != yaml.ScalarNode || vanished {
			return invalid(fmt.Sprintf("%s[%d]", field, i), "must be a string; put quotes around it")
		}
		values.Index(i).SetString(item.Value)
	}
	target.Set(values)
	return nil
}

func decodeScalar(field string, node *yaml.Node, target reflect.Value) error {
	if node.Kind != yaml.ScalarNode {
		return invalid(field, "is a list or a mapping; give a single value")
	}
	if text, ok := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr()); ok {
		if err := text.UnmarshalText([]byte(node.Value)); err != nil {
			return invalid(field, "%v", err)
		}
		return nil
	}
	if target.Kind() == reflect.String {
		target.SetString(node.Value)
		return nil
	}
	// A number that overflows is clamped, so that the field's own check can state its range.
	number, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(node.Value), ".0"), 10, target.Type().Bits())
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return invalid(field, "%.32q is not a whole number; write digits alone, such as 5", node.Value)
	}
	target.SetInt(number)
	return nil
}
