package survey

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// treeOf picks init and its descendants, which is all that CRIU dumps. Commands that were run in
// the container from outside are rightly left out; a daemon that left the tree would be lost.
func treeOf(initPID int, pids []int) ([]int, error) {
	parents, names := map[int]int{}, map[int]string{}
	for _, pid := range pids {
		stat, err := os.ReadFile(proc(pid, "stat"))
		if err != nil {
			continue // it was exiting when the freeze came
		}
		var state rune
		var parent int
		start, end := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
		if _, err := fmt.Sscanf(string(stat[end+1:]), " %c %d", &state, &parent); err != nil {
			return nil, err
		}
		if state != 'Z' && state != 'X' {
			parents[pid], names[pid] = parent, string(stat[start+1:end])
		}
	}
	var tree []int
	for _, pid := range pids {
		top := pid
		for parents[parents[top]] != 0 && top != initPID {
			top = parents[top]
		}
		switch {
		case parents[pid] == 0:
		case top == initPID:
			tree = append(tree, pid)
		case sameNamespace(initPID, parents[top], "pid"):
			return nil, criu.Refuse("the process %q has left the container's process tree for the pod's, so a clone would lack it; keep it in the foreground, or remove shareProcessNamespace", names[top])
		}
	}
	return tree, nil
}

func sameNamespace(a, b int, kind string) bool {
	first, err := os.Readlink(proc(a, "ns", kind))
	second, _ := os.Readlink(proc(b, "ns", kind))
	return err == nil && first == second
}

func checkNamespaces(initPID, pid int) error {
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts"} {
		if !sameNamespace(initPID, pid, kind) {
			return criu.Refuse("a process has made a %s namespace of its own, as sandboxes do; turn the sandbox off, or end that process in preCheckpoint", kind)
		}
	}
	return nil
}

// checkPod refuses state that CRIU would drop without a word. The kernel shows it by namespace, so
// in the node's own there is no telling whose it is.
func (s *Holdings) checkPod(initPID int) error {
	if !sameNamespace(initPID, os.Getpid(), "ipc") {
		if queue := firstQueue(initPID); queue != "" {
			return refuseQueue("/" + queue)
		}
	}
	if s.udp && !sameNamespace(initPID, os.Getpid(), "net") {
		if group, ok := joinedGroup(initPID); ok {
			return criu.Refuse("the pod has joined the multicast group %s, which a clone would not be in; leave it in preCheckpoint", group)
		}
	}
	return nil
}

const mqueueMagic = 0x19800202

func refuseQueue(name string) error {
	return criu.Refuse("%q is a POSIX message queue, which CRIU cannot save; close and unlink it in preCheckpoint", name)
}

func firstQueue(pid int) string {
	root, err := os.OpenRoot(proc(pid, "root"))
	if err != nil {
		return ""
	}
	defer root.Close()
	queues, _ := fs.ReadDir(root.FS(), "dev/mqueue") // the mount is optional
	if len(queues) == 0 {
		return ""
	}
	return queues[0].Name()
}

// joinedGroup finds a multicast group other than those that the kernel joins by itself.
func joinedGroup(pid int) (netip.Addr, bool) {
	v4, _ := os.ReadFile(proc(pid, "net", "igmp")) // either family may be off
	v6, _ := os.ReadFile(proc(pid, "net", "igmp6"))
	var groups []netip.Addr
	for line := range strings.Lines(string(v4)) {
		var word uint32
		if _, err := fmt.Sscanf(line, "\t\t\t\t%x", &word); err == nil && strings.HasPrefix(line, "\t") {
			groups = append(groups, image.AddrOf([]uint32{word}))
		}
	}
	for line := range strings.Lines(string(v6)) {
		var index int
		var device string
		var bytes []byte
		if _, err := fmt.Sscanf(line, "%d %s %x", &index, &device, &bytes); err == nil && len(bytes) == 16 {
			groups = append(groups, netip.AddrFrom16([16]byte(bytes)))
		}
	}
	kernels := []string{"224.0.0.1/32", "ff01::/126", "ff02::/126", "ff05::2/128", "ff02::1:ff00:0/104"}
	for _, group := range groups {
		if !slices.ContainsFunc(kernels, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(group) }) {
			return group, true
		}
	}
	return netip.Addr{}, false
}
