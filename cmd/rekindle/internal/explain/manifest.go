package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
)

const (
	maxManifestBytes = 64 << 20
	maxListNesting   = 8
)

// ReadManifest returns the objects in YAML or JSON, less those of kinds that are not known here.
func ReadManifest(file io.Reader) (objects []runtime.Object, err error) {
	limited := &io.LimitedReader{R: file, N: maxManifestBytes + 1}
	decoder := yaml.NewYAMLOrJSONDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), 4096)
	for number := 1; ; number++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if err == nil {
			objects, err = appendObjects(objects, document, 0)
		}
		switch {
		case limited.N == 0:
			return nil, fmt.Errorf("it is over %d MiB; split it up", maxManifestBytes>>20)
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d: %w; correct it as for `kubectl apply`", number, err)
		}
	}
}

func appendObjects(objects []runtime.Object, document json.RawMessage, depth int) ([]runtime.Object, error) {
	if len(document) == 0 || string(document) == "null" {
		return objects, nil
	}
	var header struct {
		APIVersion, Kind string
		Items            []json.RawMessage
	}
	_ = json.Unmarshal(document, &header) // another kind's items may be anything
	switch {
	case header.APIVersion == "" || header.Kind == "":
		return nil, errors.New("it has no apiVersion or no kind")
	case depth > maxListNesting:
		return nil, fmt.Errorf("its lists are nested over %d deep", maxListNesting)
	case strings.HasSuffix(header.Kind, "List"):
		for _, item := range header.Items {
			var err error
			objects, err = appendObjects(objects, item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	// Strict, as kubectl is: a misspelt field would change the verdict unseen.
	codecs := serializer.NewCodecFactory(kube.Scheme(), serializer.EnableStrict)
	object, _, err := codecs.UniversalDeserializer().Decode(document, nil, nil)
	if runtime.IsNotRegisteredError(err) {
		return objects, nil
	}
	return append(objects, object), err
}
