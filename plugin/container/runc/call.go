package runc

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
)

// Call is a command line that containerd's shim passes to the runtime.
type Call struct {
	Command, ID string
	// Globals are the global flags that choose runc's state and cgroup driver.
	Globals []string
	// Log is the file that the shim reads errors from.
	Log string

	// The flags of create.
	Bundle, PIDFile, ConsoleSocket string
	// Process is the file in which an exec's process is described.
	Process string
	// Other holds the flags of the command that have no field above.
	Other []string
}

// ParseCall reads a command line. What it does not understand leaves Command empty or lands in Other.
func ParseCall(args []string) Call {
	var call Call
	var logFormat string
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		rest := args[1:]
		name, _, _ := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		switch name {
		case "log":
			call.Log, rest = flagValue(args)
		case "log-format":
			logFormat, rest = flagValue(args)
		case "root", "criu", "rootless":
			_, rest = flagValue(args)
			fallthrough
		default:
			call.Globals = append(call.Globals, args[:len(args)-len(rest)]...)
		}
		args = rest
	}
	if len(args) < 2 || strings.HasPrefix(args[len(args)-1], "-") {
		return call
	}
	if logFormat != "json" {
		call.Log = ""
	}
	id := len(args) - 1
	if args[0] == "kill" && id > 1 && !strings.HasPrefix(args[id-1], "-") {
		id-- // the signal follows it
	}
	call.Command = args[0]
	call.ID = args[id]
	args = slices.Concat(args[1:id], args[id+1:])
	for len(args) > 0 {
		name, _, _ := strings.Cut(args[0], "=")
		switch name {
		case "--bundle", "-b":
			call.Bundle, args = flagValue(args)
		case "--process":
			call.Process, args = flagValue(args)
		case "--pid-file":
			call.PIDFile, args = flagValue(args)
		case "--console-socket":
			call.ConsoleSocket, args = flagValue(args)
		default:
			call.Other = append(call.Other, args[0])
			args = args[1:]
		}
	}
	return call
}

func flagValue(args []string) (value string, rest []string) {
	if _, value, ok := strings.Cut(args[0], "="); ok || len(args) == 1 {
		return value, args[1:]
	}
	return args[1], args[2:]
}

// Restorable reports whether `runc restore` can do all that this create asks for.
func (c Call) Restorable() bool {
	return !slices.ContainsFunc(c.Other, func(flag string) bool { return flag != noNewKeyring })
}

// Forces reports whether a kill has the signal that cannot be caught.
func (c Call) Forces() bool {
	return slices.ContainsFunc(c.Other, func(arg string) bool { return arg == "9" || arg == "KILL" || arg == "SIGKILL" })
}

// Report passes an error to the shim, which shows the last one in the call's log to the user.
func (c Call) Report(failure error) error {
	f, err := os.OpenFile(c.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return json.NewEncoder(f).Encode(logEntry{Level: "error", Message: failure.Error()})
}
