// Package sockets lists the sockets of a network namespace, and those that a process holds.
package sockets

import (
	"fmt"
	"os"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// Table asks the kernel about the sockets of one network namespace.
type Table struct{ conn *netlink.Conn }

// Open returns the table of a network namespace.
func Open(namespace *os.File) (*Table, error) {
	var t Table
	err := thread.InNetwork(namespace, func() (err error) {
		t.conn, err = netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the pod's sockets: %w", err)
	}
	return &t, nil
}

// Close lets go of the namespace.
func (t *Table) Close() { _ = t.conn.Close() }

func (t *Table) ask(request []byte, flags netlink.HeaderFlags) ([]netlink.Message, error) {
	header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | flags}
	messages, err := t.conn.Execute(netlink.Message{Header: header, Data: request})
	if err != nil {
		return nil, fmt.Errorf("list the pod's sockets: %w", err)
	}
	return messages, nil
}
