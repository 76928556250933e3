// Package sockets lists the sockets of a network namespace, and those that a process holds.
package sockets

import (
	"encoding/binary"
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

// ask sends one request, and decodes each message of the answer.
func ask[R inetRequest | unixRequest, S Inet | Unix](
	t *Table, request R, flags netlink.HeaderFlags, decode func([]byte) (S, error),
) ([]S, error) {
	data, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return nil, err
	}
	header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | flags}
	messages, err := t.conn.Execute(netlink.Message{Header: header, Data: data})
	if err != nil {
		return nil, fmt.Errorf("list the pod's sockets: %w", err)
	}
	var found []S
	for _, message := range messages {
		socket, err := decode(message.Data)
		if err != nil {
			return nil, err
		}
		found = append(found, socket)
	}
	return found, nil
}
