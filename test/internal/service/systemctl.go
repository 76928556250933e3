package service

import (
	"context"
	"fmt"
	"strings"
)

// Systemctl serves the installer's calls from the supervisor, on a node that has no systemd.
func Systemctl(ctx context.Context, args []string) error {
	unit := Name(strings.TrimSuffix(args[len(args)-1], ".service")).Client()
	switch args[0] {
	case "daemon-reload", "reset-failed":
		return nil
	case "start":
		return unit.Start(ctx)
	case "stop":
		return unit.Stop(ctx)
	case "restart":
		if err := unit.Stop(ctx); err != nil {
			return err
		}
		return unit.Start(ctx)
	case "show":
		status, err := unit.Status(ctx)
		properties := map[string]string{"MainPID": fmt.Sprint(status.PID), "KillMode": "process", "LoadState": "loaded"}
		if err != nil {
			properties["LoadState"] = "not-found"
		}
		_, err = fmt.Println(properties[strings.TrimPrefix(args[1], "--property=")])
		return err
	}
	return fmt.Errorf("this node has no systemd, and its stand-in does not know %q", args[0])
}
