package suspend

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

const (
	maxFileBytes = 1 << 20
	maxWorkloads = 1000
)

// Kinds are those that can be suspended, beside a pod that stands alone.
var Kinds = []workload.Kind{workload.Deployment, workload.StatefulSet, workload.DaemonSet}

// Stages are in the order of a suspend. The workloads of one go side by side.
type Stages [][]workload.Ref

// Parse takes a stage from each text, with commas between its workloads.
func Parse(texts []string, namespace string) (stages Stages, err error) {
	var seen []workload.Ref
	for i, text := range texts {
		names := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		if len(names) == 0 {
			return nil, fmt.Errorf("stage %d is empty; name a workload in it, such as deployment/web, or remove it", i+1)
		}
		// A space after a comma makes the shell begin another argument, and so another stage.
		if trimmed := strings.TrimSpace(text); trimmed != strings.Trim(trimmed, ",") {
			return nil, fmt.Errorf("stage %d, %.100q, has a comma at one end; "+
				"write the workloads of one stage without spaces, or remove the comma", i+1, text)
		}
		first := len(seen)
		for _, name := range names {
			ref, err := workload.ParseRef(name, namespace)
			switch {
			case err != nil:
				return nil, fmt.Errorf("stage %d: %w", i+1, err)
			case !slices.Contains(Kinds, ref.Kind) && ref.Kind != workload.Pod:
				return nil, fmt.Errorf("stage %d: %q cannot be suspended; "+
					"write deployment/NAME, statefulset/NAME, daemonset/NAME or pod/NAME", i+1, name)
			case slices.Contains(seen, ref):
				return nil, fmt.Errorf("stage %d: %s is named twice; keep one", i+1, ref)
			case len(seen) == maxWorkloads:
				return nil, fmt.Errorf("the stages name over %d workloads; split them up", maxWorkloads)
			}
			seen = append(seen, ref)
		}
		stages = append(stages, slices.Clone(seen[first:]))
	}
	if len(stages) == 0 {
		return nil, errors.New("no stage is given; name workloads, such as deployment/web, or a file of them")
	}
	return stages, nil
}

const fileFormat = "write `stages:` and under it one line a stage, such as `- [deployment/web, deployment/api]`"

// Read takes the stages from YAML or JSON: a list of them, alone or under the key stages.
func Read(file io.Reader, namespace string) (Stages, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB; %s", maxFileBytes>>20, fileFormat)
	}
	list, err := onlyDocument(data)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, fileFormat)
	}
	if list.Kind == yaml.MappingNode && len(list.Content) == 2 && list.Content[0].Value == "stages" {
		list = list.Content[1]
	}
	if list.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("it is not a list of stages, or has a key other than stages; %s", fileFormat)
	}
	var texts []string
	for _, stage := range list.Content {
		names := []string{stage.Value}
		if stage.Kind != yaml.ScalarNode && stage.Decode(&names) != nil {
			return nil, fmt.Errorf("line %d is not a stage; %s", stage.Line, fileFormat)
		}
		texts = append(texts, strings.Join(names, " "))
	}
	return Parse(texts, namespace)
}

func onlyDocument(data []byte) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].Tag == "!!null":
			continue
		case root != nil:
			return nil, errors.New("it has more than one document")
		}
		root = document.Content[0]
	}
}
