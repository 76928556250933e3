package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func withContainers(text string) map[string]string {
	return map[string]string{AnnotationContainers: text}
}

func toJSON[T any](t testing.TB, value T) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func mainWith(settings string) string { return "- {name: main, " + settings + "}" }
func probed(probe string) string      { return mainWith("checkpointReadinessProbe: {" + probe + "}") }

func parsedProbe(probe string) string {
	return `[{"name":"main","checkpointReadinessProbe":{` + probe + `}}]`
}

const everySetting = `
- name: main
  checkpointReadinessProbe:       # a comment
    httpGet: {path: /warm, port: http}
    initialDelaySeconds: 0
    periodSeconds: 2
    timeoutSeconds: 3
    successThreshold: 4
  lifecycle:
    preCheckpoint:  {httpPost: {path: /quiesce, port: 8080}}
    postCheckpoint: {file: {path: /tmp/resume}}
    postRestore:    {signal: {name: SIGUSR1, process: java}, periodSeconds: 5, timeoutSeconds: 6}
  onRestoreFailure: Fail
  memory: Map
  perPodEnv: [POD_NAME]
  maxAge: 24h
  checkpointTimeoutSeconds: 60
  restoreTimeoutSeconds: 30
`

const mainCopied = `[{"name":"main","memory":"Copy"}]`

var accepted = []struct{ name, text, want string }{
	{"every setting", everySetting,
		`[{"name":"main","checkpointReadinessProbe":{"httpGet":{"path":"/warm","port":"http"},` +
			`"periodSeconds":2,"timeoutSeconds":3,"successThreshold":4},` +
			`"lifecycle":{"preCheckpoint":{"httpPost":{"path":"/quiesce","port":8080}},` +
			`"postCheckpoint":{"file":{"path":"/tmp/resume"}},` +
			`"postRestore":{"signal":{"name":"SIGUSR1","process":"java"},"periodSeconds":5,"timeoutSeconds":6}},` +
			`"onRestoreFailure":"Fail","memory":"Map","perPodEnv":["POD_NAME"],"maxAge":"24h0m0s",` +
			`"checkpointTimeoutSeconds":60,"restoreTimeoutSeconds":30}]`},
	{"JSON", mainCopied, mainCopied},
	{"JSON with tabs", "\t[\n\t{\n\t\t\"name\"\t:\t\"main\",\n\t\t\"memory\":\"Copy\"\n\t}\n]", mainCopied},
	{"JSON with a last comma", "[\n\t{\"name\": \"main\",\n\t\"memory\": \"Copy\",},\n]", mainCopied},
	{"JSON escapes", parsedProbe(`"file":{"path":"\/\ud83d\ude00"}`), parsedProbe(`"file":{"path":"/😀"}`)},
	{"CRLF", "- name: main\r\n  memory: Copy\r\n", mainCopied},
	{"BOM before YAML", "\ufeff- name: main\n  memory: Copy", mainCopied},
	{"BOM before JSON", "\ufeff" + mainCopied, mainCopied},
	{"indented", "\n    - name: main\n      memory: Copy\n  ", mainCopied},
	{"indented, between tabs", "\t\n    - name: main\n      memory: Copy\n\t", mainCopied},
	{"stray space", " \t- name: main\n  memory: Copy\n\t", mainCopied},
	{"document markers", "---\n- name: main\n  memory: Copy\n---\n", mainCopied},
	{"one mapping", "name: main\nmemory: copy", mainCopied},
	{"keys in any case", "Name: main\nMEMORY: COPY", mainCopied},
	{"nulls", mainWith("memory: Copy, lifecycle: null, maxAge: ~"), mainCopied},
	{"bare names", "[a, b]", `[{"name":"a"},{"name":"b"}]`},
	{"names without brackets", "a, b\n", `[{"name":"a"},{"name":"b"}]`},
	{
		"names that look typed", "- no\n- name: on\n- name: 010\n- 1e3\n- true",
		`[{"name":"no"},{"name":"on"},{"name":"010"},{"name":"1e3"},{"name":"true"}]`,
	},
	{
		"quoted numbers", probed(`tcp_socket: {port: "8080"}, periodSeconds: "5", timeoutSeconds: 2.0`),
		parsedProbe(`"tcpSocket":{"port":8080},"periodSeconds":5,"timeoutSeconds":2`),
	},
	{"USR1", probed("signal: {name: USR1}"), parsedProbe(`"signal":{"name":"SIGUSR1"}`)},
	{"sigusr1", probed("signal: {name: sigusr1}"), parsedProbe(`"signal":{"name":"SIGUSR1"}`)},
	{
		"arguments as typed", probed("exec: {command: [true, 0755, 1.50, No, null, '']}"),
		parsedProbe(`"exec":{"command":["true","0755","1.50","No","null",""]}`),
	},
	{
		"JSON arguments as typed", parsedProbe(`"exec":{"command":["x",1.50,false,""]}`),
		parsedProbe(`"exec":{"command":["x","1.50","false",""]}`),
	},
	{"one word as a command", probed("exec: {command: /ready}"), parsedProbe(`"exec":{"command":["/ready"]}`)},
	{"variables", mainWith("perPodEnv: [B, A, B]"), `[{"name":"main","perPodEnv":["A","B"]}]`},
	{
		"allowances", mainWith("allow: [post_start, CONNECTIONS, PostStart]"),
		`[{"name":"main","allow":["Connections","PostStart"]}]`,
	},
	{"one allowance", mainWith("allow: SharedRandom"), `[{"name":"main","allow":["SharedRandom"]}]`},
	{
		"volumes", mainWith("ignoreVolumes: [logs, /dev/shm/, ' logs', 010]"),
		`[{"name":"main","ignoreVolumes":["/dev/shm","010","logs"]}]`,
	},
	{"days", mainWith("maxAge: 7d"), `[{"name":"main","maxAge":"168h0m0s"}]`},
	{"days and hours", mainWith("maxAge: 1.5d1h"), `[{"name":"main","maxAge":"37h0m0s"}]`},
	{
		"merged alias", "- &a {name: a, memory: Map}\n- {<<: *a, name: b}",
		`[{"name":"a","memory":"Map"},{"name":"b","memory":"Map"}]`,
	},
}

func TestAcceptedContainers(t *testing.T) {
	for _, tc := range accepted {
		t.Run(tc.name, func(t *testing.T) {
			pod, err := Parse(withContainers(tc.text))
			if got := toJSON(t, pod.Containers); got != tc.want || err != nil {
				t.Fatalf("got %s, %v\nwant %s", got, err, tc.want)
			}
		})
	}
}

func aliasBomb() string {
	text := "- &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		text += fmt.Sprintf("- &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	return text
}

const (
	inMain  = `container "main": `
	inProbe = inMain + "checkpointReadinessProbe"
	inList  = AnnotationContainers
)

// No error may repeat the word "hunter2".
var refused = []struct{ name, text, want string }{
	{"empty", " \n", inList + ": lists no container"},
	{"empty list", "[]", inList + ": lists no container"},
	{"syntax", "- name: [main", inList + ": is not valid YAML or JSON (line "},
	{"two documents", "- a\n---\n- b", inList + ": is not valid YAML or JSON (it has more than one"},
	{"not UTF-8", "- \xff", inList + ": is not valid UTF-8"},
	{"too long", strings.Repeat(" ", MaxAnnotationBytes) + "a", inList + ": is 32769 bytes long; use at most 32768"},
	{"too deep", strings.Repeat("[", 9000) + strings.Repeat("]", 9000), inList + ": is nested more than 16"},
	{"alias loop", "&a [*a]", inList + ": is nested more than 16"},
	{"alias bomb", aliasBomb(), inList + ": is too large"},
	{"long alias", "[&a " + strings.Repeat("x", 20000) + ", *a]", inList + ": is too large"},
	{"too many containers", strings.Repeat("- a\n", 33), inList + ": lists 33 containers"},
	{"list in the list", "[[a]]", inList + "[0]: is not a container"},
	{"no name", "- a\n- memory: Map", inList + "[1].name: the container's name is missing"},
	{"misspelt name", "- nam: main", inList + `[0]: unknown key "nam"; did you mean "name"?`},
	{"bad name", "- Main_1", inList + `[0].name: "Main_1" is not a container's name`},
	{"listed twice", "[main, main]", inMain + "name: the container is listed twice"},

	{"unknown key before the name", "- {memroy: Map, name: main}", inMain + `unknown key "memroy"; did you mean "memory"?`},
	{
		"part of a key", mainWith("readinessProbe: {}"),
		inMain + `unknown key "readinessProbe"; did you mean "checkpointReadinessProbe"?`,
	},
	{"host", probed("httpGet: {port: 80, scheme: HTTPS}"), inProbe + `.httpGet: unknown key "scheme"; use one of: path, port`},
	{
		"probe's handler in an action", mainWith("lifecycle: {postRestore: {httpGet: {port: 80}}}"),
		inMain + `lifecycle.postRestore: unknown key "httpGet"; did you mean "httpPost"?`,
	},
	{"repeated key", mainWith("memory: Map, memory: Map"), inMain + "memory: is given twice"},
	{"repeated in JSON", `{"name":"main","maxAge":null,"max_age":"1h"}`, inMain + "maxAge: is given twice"},
	{"unknown allowance", mainWith("allow: [Everything]"), inMain + "allow[0]: "},
	{
		"two volumes in one item", mainWith("ignoreVolumes: ['logs, cache']"),
		inMain + `ignoreVolumes[0]: "logs, cache" is not a volume`,
	},
	{"too many volumes", mainWith("ignoreVolumes: [" + strings.Repeat("a,", 129) + "]"), inMain + "ignoreVolumes: has 129 volumes"},
	{"merged scalar", mainWith("<<: x"), inMain + "<< merges only mappings"},
	{"scalar for a mapping", probed("file: /ready"), inProbe + ".file: must be a mapping; write it with keys from: path"},
	{"list for a scalar", mainWith("memory: [Map]"), inMain + "memory: is a list or a mapping"},

	{"no handler", probed("periodSeconds: 1"), inProbe + ": has no handler; add one of: file, httpGet, tcpSocket, exec, signal"},
	{"two handlers", probed("file: {path: /a}, tcpSocket: {port: 1}"), inProbe + ": has more than one handler (file, tcpSocket)"},
	{"no path", probed("file: {}"), inProbe + ".file.path: is missing"},
	{"relative path", probed("file: {path: ready}"), inProbe + `.file.path: "ready" is relative`},
	{"unclean path", probed("file: {path: /a/../b/}"), inProbe + `.file.path: "/a/../b/" is not a clean path; write "/b"`},
	{"root", probed("file: {path: /}"), inProbe + ".file.path: is the root directory"},
	{"NUL in a path", probed(`file: {path: "/a\0"}`), inProbe + `.file.path: "/a\x00" holds a control`},
	{"long path", probed("file: {path: /" + strings.Repeat("a", 4096) + "}"), inProbe + ".file.path: is 4097 bytes long"},
	{"URL", probed("httpGet: {port: 80, path: 'http://example.test/'}"), inProbe + ".httpGet.path: names a host"},
	{"bad escape", probed("httpGet: {port: 80, path: /%zz}"), inProbe + `.httpGet.path: "/%zz" does not parse`},
	{"header in a path", probed(`httpGet: {port: 80, path: "/?\r\nX: y"}`), inProbe + `.httpGet.path: "/?\r\nX: y" holds a space`},
	{"no port", probed("httpGet: {path: /}"), inProbe + ".httpGet.port: is missing"},
	{"port 0", probed("tcpSocket: {port: 0}"), inProbe + `.tcpSocket.port: "0" is not a port`},
	{"negative port", probed("tcpSocket: {port: -80}"), inProbe + `.tcpSocket.port: "-80" is not a port`},
	{"huge port", probed("tcpSocket: {port: 65536}"), inProbe + `.tcpSocket.port: "65536" is not a port`},
	{"unknown signal", probed("signal: {name: USR3}"), inProbe + `.signal.name: no signal named "USR3"`},
	{"SIGKILL", probed("signal: {name: kill}"), inProbe + ".signal.name: no process can handle SIGKILL"},
	{"SIGSTOP", probed("signal: {name: SIGSTOP}"), inProbe + ".signal.name: no process can handle SIGSTOP"},
	{
		"path as a process", probed("signal: {name: HUP, process: /bin/app}"),
		inProbe + `.signal.process: is a path; give the program's name alone, such as "app"`,
	},

	{"no command", probed("exec: {command: []}"), inProbe + ".exec.command: names no program"},
	{"sentence as a command", probed("exec: {command: login hunter2}"), inProbe + ".exec.command: must be a list"},
	{"argument as a key", probed("exec: {command: login, hunter2}"), inProbe + ".exec: has an unknown key"},
	{
		"argument as a mapping", probed("exec: {command: [login, password: hunter2]}"),
		inProbe + ".exec.command[1]: must be a string",
	},
	{
		"argument as an alias", probed("exec: {command: [login, *hunter2]}"),
		inList + ": is not valid YAML or JSON (a value that starts with *",
	},
	{"argument as a tag", probed("exec: {command: [login, !hunter2 ]}"), inList + ": has a YAML tag"},
	{"argument that vanishes", probed("exec: {command: [test, ! , -f, x]}"), inProbe + ".exec.command[1]: must be a string"},
	{"NUL in an argument", probed(`exec: {command: [login, "hunter2\0"]}`), inProbe + ".exec.command[1]: holds a NUL"},
	{"variable with a value", mainWith("perPodEnv: [A=hunter2]"), inMain + "perPodEnv[0]: is not a variable's name"},
	{"variable as a key", mainWith("perPodEnv: A, B=hunter2"), inMain + "has an unknown key"},

	{"negative", probed("file: {path: /a}, periodSeconds: -1"), inProbe + ".periodSeconds: is out of range; use 1 to 3600"},
	{"huge", probed("file: {path: /a}, successThreshold: 99999999999999999999999"), inProbe + ".successThreshold: is out of range"},
	{"fraction", probed("file: {path: /a}, timeoutSeconds: 0.5"), inProbe + `.timeoutSeconds: "0.5" is not a whole number`},
	{"negative timeout", mainWith("checkpointTimeoutSeconds: -1"), inMain + "checkpointTimeoutSeconds: is out of range"},
	{
		"past kubelet's limit", mainWith("restoreTimeoutSeconds: 120"),
		inMain + "restoreTimeoutSeconds: is out of range; use 1 to 115",
	},
	{"age without a unit", mainWith("maxAge: 60"), inMain + `maxAge: "60" is not a duration`},
	{"negative age", mainWith("maxAge: -1h"), inMain + `maxAge: "-1h" is not a duration`},
	{"huge age", mainWith("maxAge: 999999999999d"), inMain + `maxAge: "999999999999d" is not a duration`},
	{"tiny age", mainWith("maxAge: 1ms"), inMain + "maxAge: is out of range"},
	{"unknown memory", mainWith("memory: mmap"), inMain + `memory: unknown value "mmap"; did you mean "Map"?`},
	{
		"unknown policy", mainWith("onRestoreFailure: Retry"),
		inMain + `onRestoreFailure: unknown value "Retry"; use one of: ColdStart, Fail`,
	},

	{"pause without an end", mainWith("lifecycle: {preCheckpoint: {file: {path: /a}}, postRestore: {file: {path: /b}}}"),
		inMain + "lifecycle.preCheckpoint: would leave the application paused; add lifecycle.postCheckpoint"},
	{"the probe's file", mainWith("checkpointReadinessProbe: {file: {path: /a}}, lifecycle: {postRestore: {file: {path: /a}}}"),
		inMain + `lifecycle.postRestore.file.path: "/a" is also the probe's file`},
	{"identity file", probed("file: {path: /snapshot-control/identity.json}"), inProbe + ".file.path: Rekindle writes"},
	{"snapshot-complete",
		mainWith(dynamoProbe + ", lifecycle: {postCheckpoint: {file: {path: /snapshot-control/snapshot-complete}}}"),
		inMain + "lifecycle.postCheckpoint.file.path: /snapshot-control/snapshot-complete tells the application to exit"},
}

func TestRefusedContainers(t *testing.T) {
	for _, tc := range refused {
		t.Run(tc.name, func(t *testing.T) {
			pod, err := Parse(withContainers(tc.text))
			if err == nil {
				// What fields need of each other waits for what they inherit.
				_, err = pod.Containers[0].Resolve(testPorts)
			}
			mistake := wantMistake(t, err, tc.want)
			if (Outcome(mistake).Reason == reason.InvalidCheckpointReadinessProbe) != strings.HasPrefix(tc.want, inProbe) {
				t.Errorf("reason %v for %v", Outcome(mistake).Reason, err)
			}
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error repeats a secret: %v", err)
			}
		})
	}
}

func wantMistake(t *testing.T, err error, prefix string) *Error {
	t.Helper()
	mistake, ok := errors.AsType[*Error](err)
	if !ok || !strings.HasPrefix(err.Error(), prefix) {
		t.Fatalf("got %v\nwant an *Error that starts with %s", err, prefix)
	}
	return mistake
}
