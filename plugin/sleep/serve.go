package sleep

import (
	"cmp"
	"encoding/json"
	"net"
	"slices"
	"sync"
	"time"
)

// A board shows a sleep's status to any number of readers.
type board struct {
	changed *sync.Cond
	status  Status
}

func newBoard() *board { return &board{changed: sync.NewCond(new(sync.Mutex))} }

func (b *board) update(change func(*Status)) {
	b.changed.L.Lock()
	defer b.changed.L.Unlock()
	change(&b.status)
	b.changed.Broadcast()
}

func (b *board) await(wanted func(Status) bool) Status {
	b.changed.L.Lock()
	defer b.changed.L.Unlock()
	for !wanted(b.status) {
		b.changed.Wait()
	}
	return b.status
}

func (b *board) now() Status { return b.await(func(Status) bool { return true }) }

// serve answers the daemon and the runtime.
func (s *sleeper) serve(listener net.Listener, callers *sync.WaitGroup) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			s.wake("a failure of its sleeper's socket") // nobody else could
			return
		}
		callers.Go(func() {
			defer conn.Close()
			s.answer(conn)
		})
	}
}

func (s *sleeper) answer(conn net.Conn) {
	var r request
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second)) // then the request is empty
	_ = json.NewDecoder(conn).Decode(&r)
	answers := json.NewEncoder(conn)
	if r.Watch {
		for told := (Status{}); !told.Ended; {
			told = s.status.await(func(now Status) bool { return now != told })
			if answers.Encode(told) != nil {
				return
			}
		}
		return
	}
	if command, isProbe := s.Pod.command(r.ContainerID, r.Command); isProbe {
		if s.status.now().Woken.At.IsZero() {
			_ = answers.Encode(command) // the runtime may have been killed
		}
		return
	}
	s.wake(cmp.Or(r.Cause, "a request to its sleeper"))
	s.status.await(func(now Status) bool { return now.Ended })
}

func (p Pod) command(containerID string, args []string) (Command, bool) {
	for _, c := range p.Containers {
		for _, command := range c.Commands {
			if c.ID == containerID && slices.Equal(command.Args, args) {
				return command, true
			}
		}
	}
	return Command{}, false
}
