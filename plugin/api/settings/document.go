package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseDocument turns JSON or YAML into a tree of bounded size with no aliases. A tree, unlike Go
// values, keeps repeated keys and each scalar as it was typed.
func parseDocument(text string) (*yaml.Node, error) {
	if len(text) > MaxAnnotationBytes {
		return nil, invalid(AnnotationContainers, "is %d bytes long; use at most %d", len(text), MaxAnnotationBytes)
	}
	if !utf8.ValidString(text) {
		return nil, invalid(AnnotationContainers, "is not valid UTF-8; save it as UTF-8")
	}
	root, err := parsePadded(strings.TrimPrefix(text, "\ufeff"))
	if err != nil {
		return nil, invalid(AnnotationContainers, "is not valid YAML or JSON (%s); check its indentation, brackets and quotes",
			describeSyntaxError(err))
	}
	budget := expansionBudget{values: maxValues, bytes: MaxAnnotationBytes}
	return budget.expand(root, 1)
}

// parsePadded trims space only after a failure, because it may be the first line's indentation or
// the end of a block scalar.
func parsePadded(text string) (*yaml.Node, error) {
	root, err := parseTree(text)
	if err == nil {
		return root, nil
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == text {
		return nil, err
	}
	padding, _, _ := strings.Cut(text, trimmed)
	indentation := padding[strings.LastIndexByte(padding, '\n')+1:]
	for _, retry := range []string{indentation + trimmed, trimmed} {
		if root, retryErr := parseTree(retry); retryErr == nil {
			return root, nil
		}
	}
	return nil, err
}

// parseTree gives JSON its own parser, because the YAML one refuses some of its tabs and escapes.
func parseTree(text string) (*yaml.Node, error) {
	if json.Valid([]byte(text)) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		return parseJSON(decoder)
	}

	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
			continue
		case !isNull(root):
			return nil, errors.New("it has more than one document")
		}
		root = document.Content[0]
	}
}

func parseJSON(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{}
	switch token {
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}, nil
	default:
		return stringNode(fmt.Sprint(token)), nil
	}
	for decoder.More() {
		child, err := parseJSON(decoder)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = decoder.Token() // the closing bracket
	return node, err
}

func describeSyntaxError(err error) string {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	// This one message quotes the input, which may be a command's argument.
	if strings.Contains(text, "unknown anchor") {
		return "a value that starts with * needs quotes or an anchor"
	}
	return text
}

const (
	nullTag   = "!!null"
	stringTag = "!!str"
	intTag    = "!!int"
	mergeTag  = "!!merge"
)

func stringNode(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Value: value}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == nullTag }

// expansionBudget is what is left of the limits while aliases are replaced by what they stand for.
type expansionBudget struct{ values, bytes int }

func (b *expansionBudget) expand(node *yaml.Node, depth int) (*yaml.Node, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	b.values--
	b.bytes -= len(node.Value)
	switch {
	case depth > maxNesting:
		return nil, invalid(AnnotationContainers, "is nested more than %d deep; check its brackets and aliases", maxNesting)
	case b.values < 0 || b.bytes < 0:
		return nil, invalid(AnnotationContainers,
			"is too large; use at most %d keys and values and %d bytes, counting each use of an alias", maxValues, MaxAnnotationBytes)
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != stringTag && node.Tag != intTag:
		return nil, invalid(AnnotationContainers,
			"has a YAML tag on line %d; put quotes around a value that starts with !", node.Line)
	}
	for i, child := range node.Content {
		expanded, err := b.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
		node.Content[i] = expanded
	}
	return node, nil
}
