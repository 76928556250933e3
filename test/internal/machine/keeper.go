package machine

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
)

// pids are the machine's two processes, as numbered outside.
type pids struct{ Keeper, Init int }

func (m Machine) pidsFile() string { return filepath.Join(m.Dir, "pids.json") }

func (m Machine) pids() (p pids, err error) {
	content, err := os.ReadFile(m.pidsFile())
	if err != nil {
		return p, err
	}
	err = json.Unmarshal(content, &p)
	return p, err
}

func (m Machine) keep() error {
	// The init's parent-death signal comes when the thread that started it ends.
	runtime.LockOSThread()
	reporter := inherited(0)
	lock := inherited(1)
	defer lock.Close()
	ctx, end := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer end()

	initProcess, err := m.startInit(reporter)
	if err != nil {
		fmt.Fprint(reporter, err)
		return m.destroy()
	}
	reporter.Close()
	initEnded := make(chan struct{})
	go func() {
		_ = initProcess.Wait()
		close(initEnded)
		end()
	}()
	go func() {
		if detached, _ := os.Stdin.Read(make([]byte, 1)); detached == 0 {
			end()
		}
	}()
	<-ctx.Done()

	// The kernel now kills all else inside, and with the last of them go the mounts.
	_ = initProcess.Process.Kill()
	if err := m.removeCgroup(); err != nil {
		return err
	}
	<-initEnded
	return m.destroy()
}

func (m Machine) startInit(reporter *os.File) (*exec.Cmd, error) {
	if err := m.Cgroup().Create(); err != nil {
		return nil, err
	}
	cmd := m.roleCommand(initRole, reporter)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	content, err := json.Marshal(pids{Keeper: os.Getpid(), Init: cmd.Process.Pid})
	if err != nil {
		return nil, err
	}
	return cmd, os.WriteFile(m.pidsFile(), content, 0o600)
}
