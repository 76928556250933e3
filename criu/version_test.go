package criu

import (
	"os/exec"
	"testing"
)

func TestTheVersionReplyComesOutOfPrintfAsCRIUWouldSendIt(t *testing.T) {
	const head = "\x08\x8a\x00\x10\x81\x00\x52\x09"
	for version, want := range map[string]string{
		"4.2.1": head + "\x08\x84\x00\x10\x82\x00\x20\x81\x00", "4.10-git": head + "\x08\x84\x00\x10\x8a\x00\x20\x80\x00",
		"": "", "4": "", "unknown": "", "4.200": "",
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-c", `printf "$REKINDLE_CRIU_REPLY"`)
		shell.Env = []string{VersionReply(version)}
		if got, err := shell.Output(); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v, want %q", version, got, err, want)
		}
	}
}
