package criu

import (
	"fmt"
	"os"
	"strings"
)

// baseConfig holds the options that runc has no flag for.
//
// The network lock stays off: it needs iptables, drops the source's packets during a dump, and
// outlives a failed restore, which would leave the cold start unreachable. The ghost limit bounds
// a file that is deleted and still open; CRIU's own is 1 MiB.
const baseConfig = `network-lock skip
skip-in-flight
ghost-limit 1G
`

// ExternalMount gives a restored bind mount another source than runc would.
type ExternalMount struct{ Destination, Source string }

// WriteConfig writes a container's CRIU configuration file. Its options win over runc's.
func WriteConfig(path string, mounts []ExternalMount) error {
	config := baseConfig
	for _, m := range mounts {
		option := fmt.Sprintf("mnt[%s]:%s", m.Destination, m.Source)
		if strings.ContainsAny(option, " \t\r\n#\"\\") {
			return fmt.Errorf("CRIU's configuration cannot hold the mount %q", option)
		}
		config += "external " + option + "\n"
	}
	return os.WriteFile(path, []byte(config), 0o600)
}

// RuncFlags returns the flags that `runc checkpoint` and `runc restore` must agree on.
func RuncFlags(imageDir, workDir string) []string {
	return []string{"--image-path", imageDir, "--work-path", workDir, "--tcp-established", "--file-locks"}
}

// The files that CRIU leaves in runc's work directory.
const (
	DumpLog    = "dump.log"
	DumpStats  = "stats-dump"
	RestoreLog = "restore.log"
)
