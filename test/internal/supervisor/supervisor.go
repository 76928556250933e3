// Package supervisor is the init of an environment. It keeps services running,
// reaps orphans, and takes orders over a Unix socket.
package supervisor

import (
	"fmt"
	"log"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	restartDelay = 500 * time.Millisecond
	stopGrace    = 30 * time.Second
)

// A Spec says how to run a service.
type Spec struct {
	Args []string // the first is an absolute path
	Env  []string
	Log  string // takes standard output and error
}

// Status is what the supervisor knows of a service.
type Status struct {
	// Wanted is true from a start until the next stop.
	Wanted bool
	// PID is 0 while the service does not run.
	PID int
	// Crashes counts the exits, since the last start, that nobody asked for.
	Crashes int
}

type service struct {
	Spec
	Status
	exited chan struct{}
}

type supervisor struct {
	mu       sync.Mutex
	services map[string]*service
}

func (s *supervisor) define(name string, spec Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.services[name] == nil {
		s.services[name] = &service{}
	}
	s.services[name].Spec = spec
}

func (s *supervisor) lookUp(name string) (*service, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.services[name] == nil {
		return nil, fmt.Errorf("this environment has no service %q", name)
	}
	return s.services[name], nil
}

func (s *supervisor) status(svc *service) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return svc.Status
}

func (s *supervisor) start(svc *service) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc.Wanted = true
	svc.Crashes = 0
	return svc.spawn()
}

// stop signals the main process alone, as KillMode=process does under systemd:
// shims must outlive containerd, and CRIU its caller.
func (s *supervisor) stop(svc *service, signal syscall.Signal) error {
	s.mu.Lock()
	svc.Wanted = false
	exited := svc.exited
	s.mu.Unlock()
	if !s.signal(svc, signal) {
		return nil
	}
	select {
	case <-exited:
		return nil
	case <-time.After(stopGrace):
		s.signal(svc, syscall.SIGKILL)
		return fmt.Errorf("still running %s after signal %d, so it was killed", stopGrace, signal)
	}
}

// signal holds the lock so that the PID cannot be reaped and reused meanwhile.
func (s *supervisor) signal(svc *service, signal syscall.Signal) (sent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return svc.PID != 0 && syscall.Kill(svc.PID, signal) == nil
}

// reap collects every child that has ended, services and orphans alike.
func (s *supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		for name, svc := range s.services {
			if svc.PID != pid {
				continue
			}
			svc.PID = 0
			close(svc.exited)
			if svc.Wanted {
				svc.Crashes++
				log.Printf("%s ended by itself with wait status %#x", name, status)
				time.AfterFunc(restartDelay, func() { s.revive(svc) })
			}
		}
	}
}

func (s *supervisor) revive(svc *service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !svc.Wanted {
		return
	}
	if err := svc.spawn(); err != nil {
		log.Print(err)
	}
}

// spawn avoids os/exec, whose Wait would race with reap.
func (svc *service) spawn() error {
	if svc.PID != 0 {
		return nil
	}
	output, err := os.OpenFile(svc.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	pid, err := syscall.ForkExec(svc.Args[0], svc.Args, &syscall.ProcAttr{
		Dir:   "/",
		Env:   svc.Env,
		Files: []uintptr{os.Stdin.Fd(), output.Fd(), output.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", svc.Args[0], err)
	}
	svc.PID = pid
	svc.exited = make(chan struct{})
	return nil
}
