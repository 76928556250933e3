package hooks

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
)

func TestProbesResolveToOneSpelling(t *testing.T) {
	for handler, spellings := range map[string][]string{
		`"tcpSocket":{"port":8080}`:                   {`"tcpSocket":{"port":"http"}`, `"tcpSocket":{"port":" 08080"}`},
		`"httpGet":{"path":"/","port":8080}`:          {`"httpGet":{"port":"8080"}`},
		`"httpGet":{"path":"/%C3%A9?a=b:c","port":1}`: {`"httpGet":{"path":"é?a=b:c","port":1}`},
		`"signal":{"name":"SIGUSR1"}`: {
			`"signal":{"name":"usr1"}`, `"signal":{"name":"SigUsr1 "}`, `"signal":{"name":"10"}`,
		},
		`"signal":{"name":"SIGRTMIN+29"}`: {`"signal":{"name":"rtmax-1"}`, `"signal":{"name":"63"}`},
	} {
		want := `{` + handler + `,"periodSeconds":1,"timeoutSeconds":1,"successThreshold":1}`
		for _, spelling := range append(spellings, handler) {
			var written, reread Probe
			must(t, json.Unmarshal([]byte("{"+spelling+"}"), &written))
			resolved, err := written.Resolve(map[string]uint16{"http": 8080})
			must(t, err)
			got, err := json.Marshal(resolved)
			must(t, err)
			must(t, json.Unmarshal(got, &reread))
			if string(got) != want || !reflect.DeepEqual(&reread, resolved) {
				t.Errorf("%s: got %s, want %s and a round trip", spelling, got, want)
			}
		}
	}
}

func TestPortsRoundTrip(t *testing.T) {
	for _, port := range []Port{"80", "http", "1e3"} {
		var reread Port
		encoded, err := json.Marshal(port)
		must(t, err)
		if must(t, json.Unmarshal(encoded, &reread)); reread != port {
			t.Errorf("%q came back as %q", port, reread)
		}
	}
}

func TestInvalidHooksNeverRun(t *testing.T) {
	for field, action := range map[string]*Action{
		"":              {},
		"httpPost.port": {HTTPPost: &HTTP{Port: "http"}},
		"signal.name":   {Signal: &Signal{Name: "9"}},
		"periodSeconds": {File: &File{Path: "/flag"}, PeriodSeconds: -1},
	} {
		err := action.Run(t.Context(), Target{}, Restored)
		if mistake, ok := errors.AsType[*FieldError](err); !ok || mistake.Field != field {
			t.Errorf("got %v, want an error about %q", err, field)
		}
	}
	must(t, (*Action)(nil).Run(t.Context(), Target{}, Restored))
}
