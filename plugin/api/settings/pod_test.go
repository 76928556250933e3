package settings

import (
	"maps"
	"strings"
	"testing"
)

func TestParseAnnotations(t *testing.T) {
	for _, tc := range []struct {
		annotations map[string]string
		optedIn     bool
		want        string
	}{
		{nil, false, `{"mode":"auto"}`},
		{map[string]string{AnnotationRevision: " any text ", "other.dev/x": ""}, false, `{"mode":"auto","revision":" any text "}`},
		{map[string]string{AnnotationSnapshot: " Manual\n"}, true, `{"mode":"manual"}`},
		{map[string]string{AnnotationContainers: "main"}, true, `{"mode":"auto","containers":[{"name":"main"}]}`},
		{map[string]string{AnnotationLifecycle: "java"}, true, `{"mode":"auto","lifecycle":"java"}`},
		{map[string]string{AnnotationCheckpoint: "v1.2"}, true, `{"mode":"manual","checkpoint":"v1.2"}`},
		{map[string]string{AnnotationCheckpoint: "v1", AnnotationSnapshot: "auto"}, true, `{"mode":"auto","checkpoint":"v1"}`},
		{map[string]string{AnnotationRestoreFrom: "v1"}, true, `{"mode":"manual","restoreFrom":{"name":"v1"}}`},
		{
			map[string]string{AnnotationRestoreFrom: "v1/app\n"}, true,
			`{"mode":"manual","restoreFrom":{"name":"v1","container":"app"}}`,
		},
		{map[string]string{"kubectl.kubernetes.io/restartedAt": "noon", "kubectl.kubernetes.io/default-container": "app"}, false,
			`{"mode":"auto","restartedAt":"noon","defaultContainer":"app"}`},
	} {
		pod, err := Parse(tc.annotations)
		if got := toJSON(t, pod); got != tc.want || err != nil || OptedIn(tc.annotations) != tc.optedIn {
			t.Errorf("%q: got %s, %v, opted in %v; want %s", tc.annotations, got, err, OptedIn(tc.annotations), tc.want)
		}
	}
}

func TestRefusedAnnotations(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{AnnotationSnapshot, "true", `rekindle.dev/snapshot: unknown value "true"; use one of: auto, manual`},
		{AnnotationCheckpoint, "", "rekindle.dev/checkpoint: the name is empty"},
		{AnnotationLifecycle, "Java", `rekindle.dev/lifecycle: "Java" is not a valid name`},
		{AnnotationRestoreFrom, "../x", `rekindle.dev/restore-from: ".." is not a valid name`},
		{AnnotationRestoreFrom, "v1/", "rekindle.dev/restore-from: the container's name is missing"},
		{AnnotationRestoreFrom, "ns/v1/app", `rekindle.dev/restore-from: "v1/app" is not a container's name`},
		{
			"rekindle.dev/restoreFrom", "v1",
			`unknown annotation "rekindle.dev/restoreFrom"; did you mean "rekindle.dev/restore-from"?`,
		},
		{"rekindle.dev/zzz", "", `unknown annotation "rekindle.dev/zzz"; after rekindle.dev/ use one of: snapshot,`},
	} {
		_, err := Parse(map[string]string{tc.key: tc.value})
		_ = wantMistake(t, err, tc.want)
	}
}

func TestCheckName(t *testing.T) {
	for name, valid := range map[string]bool{
		"a": true, "1.a-b": true, strings.Repeat("a", 253): true,
		"": false, "A": false, "a_b": false, "-a": false, "a-.b": false, "a..b": false, "a/b": false, "a\n": false,
		strings.Repeat("a", 254): false,
	} {
		if err := CheckName(name); (err == nil) != valid {
			t.Errorf("CheckName(%q) = %v", name, err)
		}
	}
}

func TestCheckContainers(t *testing.T) {
	pod := Pod{Containers: []Container{{Name: "servr"}}}
	if err := pod.checkContainers([]string{"proxy", "servr"}); err != nil {
		t.Fatal(err)
	}
	_ = wantMistake(t, pod.checkContainers([]string{"proxy", "server"}),
		`container "servr": name: the pod has no such container; did you mean "server"?`)
}

func TestPorts(t *testing.T) {
	got := Ports(map[string]string{"io.kubernetes.container.ports": `[
		{"name":"http","hostPort":80,"containerPort":8080,"protocol":"TCP"},
		{"name":"admin","containerPort":9000},
		{"name":"dns","containerPort":53,"protocol":"UDP"},
		{"containerPort":1,"protocol":"TCP"}]`})
	if want := (map[string]uint16{"http": 8080, "admin": 9000}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := Ports(nil); len(got) != 0 {
		t.Errorf("got %v from no annotation", got)
	}
}

func TestUnknownKeyAloneIsAMistake(t *testing.T) {
	annotations := map[string]string{"rekindle.dev/snapshots": "auto"}
	_, err := Parse(annotations)
	if !OptedIn(annotations) || err == nil || !strings.Contains(err.Error(), `did you mean "rekindle.dev/snapshot"?`) {
		t.Errorf("opted in %v, error %v; want the node to name the right key", OptedIn(annotations), err)
	}
	if Misplaced(map[string]string{"rekindle.dev/suspended": "{}"}) {
		t.Error("a workload's own annotation is taken for a pod's")
	}
}
