package criu

import (
	"bufio"
	"os"
	"slices"
	"strings"
)

type symptom struct{ logged, advice string }

// symptoms are the errors that a user can act on, by a fragment of CRIU's own line.
var symptoms = []symptom{
	{"No space left on device", "the node's disk is full; free some space"},
	{"Can't get rlimit", "the node lacks CAP_SYS_RESOURCE, which CRIU needs for a process that is not root"},
	{"io_uring", "the process uses io_uring, which CRIU cannot save; make it use epoll"},
	{"Unsupported proto 262", "the process has a Multipath TCP socket, which CRIU cannot save; turn MPTCP off"},
	{"without peer", "the process is connected to a Unix datagram socket outside the pod; close it in preCheckpoint"},
	{"Dangling connection", "the process waits for a Unix socket outside the pod to accept it; close it in preCheckpoint"},
	{"is traced", "a debugger or profiler is attached to the process; detach it"},
	{"Can't dump ghost file", "the process holds a deleted file of over 1 GiB; close it in preCheckpoint"},
	{"Can't dump that handle", "the process watches a file that CRIU cannot find again; remove the watch in preCheckpoint"},
	{"Address already in use", "a port that the process listened on is taken; free it"},
	{"Can't fork for", "a process ID of the snapshot is taken in the pod's shared PID namespace"},
}

// harmless errors are also in the logs of dumps and restores that succeed.
var harmless = []string{"Can't setup RLIMIT_NOFILE for self"}

const maxQuotedLine = 300

// Diagnose says why CRIU failed, from its log. It returns "" if the log names no error.
func Diagnose(logPath string) string {
	f, err := os.Open(logPath)
	if err != nil {
		return ""
	}
	defer f.Close()

	var first string
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		_, located, isError := strings.Cut(lines.Text(), "Error (")
		_, message, _ := strings.Cut(located, "): ")
		if !isError || slices.ContainsFunc(harmless, func(h string) bool { return strings.Contains(message, h) }) {
			continue
		}
		for _, s := range symptoms {
			if strings.Contains(message, s.logged) {
				return s.advice
			}
		}
		if first == "" && message != "" {
			first = "CRIU: " + message[:min(len(message), maxQuotedLine)]
		}
	}
	return first
}

// Lasting reports whether a diagnosis lies with what the process holds, so that another try would fail alike.
func Lasting(diagnosis string) bool { return strings.HasPrefix(diagnosis, "the process ") }
