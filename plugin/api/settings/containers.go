package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseContainers reads the value of AnnotationContainers.
func parseContainers(text string) ([]Container, error) {
	root, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	items := listItems(root)
	switch {
	case len(items) == 0:
		return nil, invalid(AnnotationContainers, "lists no container; name one, or remove the annotation")
	case len(items) > maxContainers:
		return nil, invalid(AnnotationContainers, "lists %d containers; use at most %d", len(items), maxContainers)
	}

	containers := make([]Container, 0, len(items))
	for i, item := range items {
		s, err := parseSettings(fmt.Sprintf("%s[%d]", AnnotationContainers, i), item)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(containers, func(other Container) bool { return other.Name == s.Name }) {
			return nil, inContainer(s.Name, invalid("name", "the container is listed twice; keep one entry"))
		}
		containers = append(containers, s)
	}
	return containers, nil
}

// listItems also takes one mapping, or names with commas between them, in place of a list.
func listItems(root *yaml.Node) []*yaml.Node {
	switch {
	case isNull(root):
		return nil
	case root.Kind == yaml.SequenceNode:
		return root.Content
	case root.Kind == yaml.MappingNode:
		return []*yaml.Node{root}
	}
	var names []*yaml.Node
	for name := range strings.SplitSeq(root.Value, ",") {
		names = append(names, stringNode(name))
	}
	return names
}

// parseSettings reads one item of the list. Errors go by its position until its name is known.
func parseSettings(position string, item *yaml.Node) (Container, error) {
	var s Container
	var err error
	switch {
	case item.Kind == yaml.MappingNode:
		err = decode("", item, reflect.ValueOf(&s).Elem())
	case item.Kind == yaml.ScalarNode && !isNull(item):
		s.Name = item.Value
	default:
		return Container{}, invalid(position, "is not a container; give its name, or a mapping with a name")
	}

	s.Name = strings.TrimSpace(s.Name)
	if nameErr := checkContainerName(position+".name", s.Name); nameErr != nil {
		// A misspelt key explains a missing name better than the other way round.
		if mistake, ok := errors.AsType[*Error](err); ok {
			return Container{}, &Error{Field: joinField(position, mistake.Field), Problem: mistake.Problem}
		}
		return Container{}, nameErr
	}
	if err == nil {
		err = s.normalize()
	}
	return s, inContainer(s.Name, err)
}

// Format writes settings as [AnnotationContainers] takes them, a container a line.
func Format(containers []Container) (text string) {
	for _, s := range containers {
		// An empty list is kept, because it clears the ClusterLifecycle's. Plain data always encodes.
		encoded, _ := json.Marshal(struct {
			Container
			PerPodEnv     []string    `json:"perPodEnv,omitzero"`
			Allow         []Allowance `json:"allow,omitzero"`
			IgnoreVolumes []string    `json:"ignoreVolumes,omitzero"`
		}{s, s.PerPodEnv, s.Allow, s.IgnoreVolumes})
		text += "- " + string(encoded) + "\n"
	}
	return text
}
