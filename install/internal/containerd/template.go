package containerd

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// k3s and RKE2 write containerd's config anew at each start. A release that imports no drop-ins
// takes additions only from a template, which is not TOML. So they go between two marks at its end.
const (
	baseTemplate = `{{ template "base" . }}` + "\n"
	beginMark    = "\n# Begin of what `rekindle install` added."
	endMark      = "# End of what `rekindle install` added.\n"
)

var (
	addition = regexp.MustCompile(`(?s)` + beginMark + `.*?` + endMark)
	baseCall = regexp.MustCompile(`\{\{-?\s*template\s+"base"\s+\.\s*-?\}\}`)
)

func withoutAddition(text string) string {
	parts := addition.Split(text, 2)
	if len(parts) == 2 && parts[1] != "" && !strings.HasSuffix(parts[0], "\n") {
		return parts[0] + "\n" + parts[1]
	}
	return strings.Join(parts, "")
}

func rendered(config string) bool {
	return strings.HasSuffix(config, "/agent/etc/containerd/config.toml")
}

type template struct {
	// text and config are the template and its result, less what was added.
	path, text         string
	configPath, config string
}

// openTemplate stages the config without the earlier additions, to be edited like any other.
func openTemplate(e *change.Editor, configPath string) (*template, error) {
	t := &template{path: filepath.Join(filepath.Dir(configPath), "config-v3.toml.tmpl"), configPath: configPath, text: baseTemplate}
	config, err := e.Open(configPath)
	if err != nil {
		return nil, err
	}
	version, plugin := 3, newCRI
	older := configPath + ".tmpl"
	if !e.Exists(t.path) && (e.Exists(older) || tomledit.Get[int64](config.Values, "version") == 2) {
		t.path, version, plugin = older, 2, oldCRI
	}
	if e.Exists(t.path) {
		text, err := e.Read(t.path)
		if err != nil {
			return nil, err
		}
		t.text = withoutAddition(string(text))
	}
	t.config = withoutAddition(string(config.Bytes()))
	if !e.Exists(configPath) {
		// This is the part that matters of what both render when systemd runs them.
		base := fmt.Sprintf("version = %d\n[%s]\nruntime_type = %q\n[%[2]s.options]\nSystemdCgroup = true\n",
			version, criKey(plugin, "runtimes", "runc"), RuncType)
		t.config = baseCall.ReplaceAllLiteralString(t.text, base)
		if strings.Contains(t.config, "{{") {
			return nil, fmt.Errorf("%s cannot be read before it has been rendered; install on the running node", t.path)
		}
	}
	t.config = strings.TrimSuffix(t.config, "\n") + "\n"
	e.Write(configPath, []byte(t.config))
	return t, nil
}

// moveEdits moves the edits of the rendered config into the template.
func (t *template) moveEdits(e *change.Editor) error {
	edited, err := e.Read(t.configPath)
	if err != nil {
		return err
	}
	e.Discard(t.configPath)
	e.Edits = slices.DeleteFunc(e.Edits, func(edit change.Edit) bool { return edit.File == t.configPath })
	added, appended := strings.CutPrefix(string(edited), t.config)
	switch {
	case !appended, added != "" && !strings.HasPrefix(added, "\n"): // a key, which would join whatever table comes last
		return fmt.Errorf("%s is rendered from a template, and its NRI, default handler or handler %s would have to change; "+
			"remove those settings from %s, leave out --default-runtime, or upgrade to a release that imports config-v3.toml.d",
			t.configPath, Handler, t.path)
	case added != "":
		e.Create(t.path, "")
		e.Write(t.path, []byte(t.text+beginMark+strings.ReplaceAll(added, "{{", `{{"{{"}}`)+endMark))
	case e.Exists(t.path):
		e.Write(t.path, []byte(t.text))
		e.RemoveUnused(baseTemplate)
	}
	return nil
}
