package supervisor

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
)

type verb string

const (
	verbDefine verb = "define"
	verbStatus verb = "status"
	verbStart  verb = "start"
	verbStop   verb = "stop"
	verbKill   verb = "kill"
)

// A connection carries one request and its reply.
type request struct {
	Verb    verb
	Service string
	Spec    Spec
}

type reply struct {
	Status Status
	Error  string
}

// Serve supervises until the listener fails. The process must start no other
// children, for it reaps them all.
func Serve(listener net.Listener) error {
	s := &supervisor{services: map[string]*service{}}
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	go func() {
		for range childEnded {
			s.reap()
		}
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go s.answer(conn)
	}
}

func (s *supervisor) answer(conn net.Conn) {
	defer conn.Close()
	var req request
	if json.NewDecoder(conn).Decode(&req) != nil {
		return
	}
	status, err := s.obey(req)
	answer := reply{Status: status}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // fails only if the client has left
}

func (s *supervisor) obey(req request) (Status, error) {
	if req.Verb == verbDefine {
		s.define(req.Service, req.Spec)
	}
	svc, err := s.lookUp(req.Service)
	if err != nil {
		return Status{}, err
	}
	switch req.Verb {
	case verbDefine, verbStatus:
	case verbStart:
		err = s.start(svc)
	case verbStop:
		err = s.stop(svc, syscall.SIGTERM)
	case verbKill:
		err = s.stop(svc, syscall.SIGKILL)
	default:
		err = fmt.Errorf("unknown verb %q", req.Verb)
	}
	return s.status(svc), err
}
