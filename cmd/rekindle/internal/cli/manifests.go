package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

func manifestFlag(cmd *clusterCommand) *[]string {
	return cmd.Flags().StringArrayP("filename", "f", nil, "a `file` or directory of manifests, or - for standard input")
}

// readManifests returns the workloads that the names pick, or all, and the other objects.
func (cmd *clusterCommand) readManifests(paths, names []string) ([]workload.Workload, []runtime.Object, error) {
	var workloads []workload.Workload
	var others []runtime.Object
	namespace := cmd.namespace()
	for _, path := range withDirectoriesListed(paths) {
		objects, err := readFile(cmd.Command, path, explain.ReadManifest)
		if err != nil {
			return nil, nil, err
		}
		for _, object := range objects {
			w, ok := workload.Of(object)
			if !ok {
				others = append(others, object)
				continue
			}
			w.Namespace = cmp.Or(w.Namespace, namespace)
			w.Name = cmp.Or(w.Name, w.Object.GetGenerateName())
			if given := cmd.overrides.Context.Namespace; given != "" && given != w.Namespace {
				return nil, nil, fmt.Errorf("%s: %s is in namespace %s, and -n is %s; leave out -n", path, w, w.Namespace, given)
			}
			workloads = append(workloads, w)
		}
	}
	if len(workloads) == 0 {
		return nil, nil, errors.New("the manifests hold no workload; give a file with a Deployment, a Pod or the like")
	}
	if len(names) == 0 {
		return workloads, others, nil
	}
	var picked []workload.Workload
	for _, name := range names {
		ref, err := workload.ParseRef(name, namespace)
		if err != nil {
			return nil, nil, err
		}
		hasNamespace := strings.Count(name, "/") == 2
		before := len(picked)
		for _, w := range workloads {
			if w.Name == ref.Name && (ref.Kind == "" || w.Kind == ref.Kind) && (!hasNamespace || w.Namespace == ref.Namespace) {
				picked = append(picked, w)
			}
		}
		if len(picked) == before {
			return nil, nil, fmt.Errorf("the manifests have no %s; they have %s, for one", name, workloads[0])
		}
	}
	return picked, others, nil
}

func (cmd *clusterCommand) oneFromManifests(paths, names []string) (workload.Workload, []runtime.Object, error) {
	workloads, others, err := cmd.readManifests(paths, names)
	if err != nil {
		return workload.Workload{}, nil, err
	}
	if len(workloads) > 1 {
		return workload.Workload{}, nil, fmt.Errorf("the manifests have %d workloads; name one too, such as %s/%s",
			len(workloads), workloads[0].Namespace, workloads[0])
	}
	return workloads[0], others, nil
}

// withDirectoriesListed takes from a directory the files that kubectl would.
func withDirectoriesListed(paths []string) (files []string) {
	for _, path := range paths {
		entries, err := os.ReadDir(path)
		if err != nil {
			files = append(files, path)
		}
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files
}
