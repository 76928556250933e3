package suspend

import (
	"fmt"
	"strings"
	"testing"
)

func TestStagesAsPeopleWriteThem(t *testing.T) {
	const want = "[[deployment/web daemonset/agent] [statefulset/db]] data"
	const plain = "stages:\n  - [deploy/web, ds/agent]\n  - data/sts/db\n"
	for _, text := range []string{
		plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "---\n# front first\n" + plain + "---\n",
		"\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"- Deployment/web, daemonsets.apps/agent\n- - data/statefulset/db",
		`{"stages": [["deploy/web", "ds/agent"], ["data/sts/db"]]}`,
	} {
		stages, err := Read(strings.NewReader(text), "shop")
		if err != nil || fmt.Sprint(stages, " ", stages[1][0].Namespace) != want || stages[0][0].Namespace != "shop" {
			t.Errorf("%q gives %v, %v", text, stages, err)
		}
	}
}

func TestWrongStages(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "it is empty",
		"stages: []":                      "no stage",
		"stage: [deploy/a]":               "key other than stages",
		"stages: [deploy/a]\nstages: []":  "key other than stages",
		"- deploy/a\n---\n- deploy/b":     "more than one document",
		"- {name: a}":                     "line 1",
		"- []":                            "stage 1 is empty",
		"- web":                           "write deployment/NAME",
		"- job/a":                         "cannot be suspended",
		"- svc/a":                         "not a kind of workload",
		"- ../deploy/a":                   "not a workload",
		"- deploy/a\n- shop/deployment/a": "stage 2: deployment/a is named twice",
		"- deploy/a,\n- deploy/b":         "comma at one end",
		strings.Repeat("[", 2<<20):        "over 1 MiB",
	} {
		if _, err := Read(strings.NewReader(text), "shop"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}
