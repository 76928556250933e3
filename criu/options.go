package criu

// Config is the CRIU configuration file of a container, for the options that runc has no flag for.
//
// The network lock stays off: it needs iptables, drops the source's packets during a dump, and
// outlives a failed restore, which would leave the cold start unreachable. The ghost limit bounds
// a file that is deleted and still open; CRIU's own is 1 MiB.
const Config = `network-lock skip
skip-in-flight
ghost-limit 1G
`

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
