// Command rekindle-runtime stands in for runc under containerd's runc shim. It turns create into a
// restore where the daemon has planned one, and hands every other call to the real runtime.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/restore"
	"github.com/rekindle-dev/rekindle/plugin/sleep"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func main() {
	var err error
	switch os.Args[0] {
	case restore.GuardName:
		err = restore.Guard(os.Args[1:])
	case sleep.SleeperName:
		err = sleep.Sleeper()
	case sleep.WatchdogName:
		sleep.Watchdog(os.Args[1:])
	case sleep.AnswerName:
	default:
		serveShim()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serveShim() {
	call := runc.ParseCall(os.Args[1:])
	if err := run(call); err != nil {
		// The shim takes the error of an update from its output, and the others from the log.
		if call.Command == "update" || call.Report(err) != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}

func run(call runc.Call) error {
	// The daemon reports a bad config. Containers must start all the same.
	cfg, _ := config.Load(config.Path)
	runtime, err := exec.LookPath(cfg.Runtime)
	if err != nil {
		return fmt.Errorf("rekindle: %w; set runtime in %s to the path of runc", err, config.Path)
	}
	cfg.Runtime = runtime
	state := record.Root(cfg.StateDir)
	done, err := sleep.Before(state, call)
	if done {
		return err
	}
	switch call.Command {
	case "create":
		debug.SetGCPercent(400) // so that a usual restore ends before the first collection
		done, err = restore.Create(cfg, call)
	case "start":
		done, err = restore.Start(state, store.Store(cfg.StoreDir), call)
	case "exec":
		restore.BeforeExec(state, call)
	case "kill":
		done, err = restore.Kill(state, store.Store(cfg.StoreDir), call)
	case "update":
		err = restore.BeforeUpdate(state, call)
	case "delete":
		restore.BeforeDelete(state, store.Store(cfg.StoreDir), call)
	}
	if done || err != nil {
		return err
	}
	err = syscall.Exec(cfg.Runtime, append([]string{cfg.Runtime}, os.Args[1:]...), os.Environ())
	return fmt.Errorf("rekindle: run %s: %w", cfg.Runtime, err)
}
