package edit

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	inet "github.com/checkpoint-restore/go-criu/v8/crit/images/sk-inet"
	sockopts "github.com/checkpoint-restore/go-criu/v8/crit/images/sk-opts"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/utsns"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

// socketEntry reads "tcp|udp|closed LOCAL [REMOTE]".
func socketEntry(described string) *fdinfo.FileEntry {
	fields := strings.Fields(described)
	words := func(addr netip.AddrPort) []uint32 {
		w := make([]uint32, addr.Addr().BitLen()/32)
		_, _ = binary.Decode(addr.Addr().AsSlice(), binary.NativeEndian, w)
		return w
	}
	zero, wide, local := new(uint32), new(uint64), netip.MustParseAddrPort(fields[1])
	socket := &inet.InetSkEntry{
		Id: zero, Ino: zero, Flags: zero, Backlog: zero, Fown: imagetest.NoOwner(), Family: new(uint32(unix.AF_INET)),
		Type: new(uint32(unix.SOCK_STREAM)), Proto: new(uint32(unix.IPPROTO_TCP)), State: new(uint32(unix.BPF_TCP_LISTEN)),
		SrcAddr: words(local), SrcPort: new(uint32(local.Port())), DstAddr: make([]uint32, len(words(local))), DstPort: zero,
		Opts: &sockopts.SkOptsEntry{
			SoSndbuf: zero, SoRcvbuf: zero, SoSndTmoSec: wide, SoSndTmoUsec: wide, SoRcvTmoSec: wide, SoRcvTmoUsec: wide,
		},
	}
	if local.Addr().Is6() {
		socket.Family = new(uint32(unix.AF_INET6))
	}
	if len(fields) > 2 {
		remote := netip.MustParseAddrPort(fields[2])
		socket.DstAddr, socket.DstPort = words(remote), new(uint32(remote.Port()))
		socket.State = new(uint32(unix.BPF_TCP_ESTABLISHED))
	}
	switch fields[0] {
	case "udp":
		socket.Type, socket.Proto = new(uint32(unix.SOCK_DGRAM)), new(uint32(unix.IPPROTO_UDP))
	case "closed":
		socket.State, socket.Shutdown = new(uint32(unix.BPF_TCP_CLOSE)), sockopts.SkShutdown_BOTH.Enum()
	}
	return &fdinfo.FileEntry{Type: fdinfo.FdTypes_INETSK.Enum(), Id: zero, Isk: socket}
}

func fitted(t *testing.T, to Destination, files ...*fdinfo.FileEntry) ([]*fdinfo.FileEntry, error) {
	t.Helper()
	dir := t.TempDir()
	imagetest.Must(t, (&image.Dump{Files: files}).WriteFiles(dir))
	if _, err := Fit(dir, to); err != nil {
		return nil, err
	}
	dump, err := image.Open(dir)
	imagetest.Must(t, err)
	return dump.Files, nil
}

func TestFitAddresses(t *testing.T) {
	const closed4, closed6 = "closed 0.0.0.0:0", "closed [::]:0"
	addr := netip.MustParseAddr
	to := Destination{
		OldAddrs: []netip.Addr{addr("192.0.2.1"), addr("2001:db8::1")},
		NewAddrs: []netip.Addr{addr("2001:db8::2"), addr("192.0.2.2")},
	}
	loopback := []string{"tcp 127.0.0.1:80 127.0.0.1:999", "tcp 127.0.0.1:999 127.0.0.1:80"}
	wildcards := []string{"tcp 0.0.0.0:80", "tcp [::]:81", "tcp [::1]:82"}
	for _, tc := range []struct {
		name         string
		shared       bool
		dumped, want []string
	}{
		{"listeners that need no move", false, wildcards, wildcards},
		{"listeners on the pod's addresses", false,
			[]string{"tcp 192.0.2.1:80", "tcp [2001:db8::1]:80", "tcp [::ffff:192.0.2.1]:81"},
			[]string{"tcp 192.0.2.2:80", "tcp [2001:db8::2]:80", "tcp [::ffff:192.0.2.2]:81"}},
		{"connections to outside", false,
			[]string{"tcp 192.0.2.1:80 192.0.2.9:999", "tcp [2001:db8::1]:999 [2001:db8::9]:80"}, []string{closed4, closed6}},
		{"connection to a sidecar", false, loopback[:1], []string{closed4}},
		{"loopback pair", false, loopback, loopback},
		{"connection to a sidecar on the node's network", true, loopback[:1], []string{closed4}},
		{"pair of two families on the pod's address", false,
			[]string{"tcp [::ffff:192.0.2.1]:80 [::ffff:192.0.2.1]:999", "tcp 192.0.2.1:999 192.0.2.1:80"},
			[]string{"tcp [::ffff:192.0.2.2]:80 [::ffff:192.0.2.2]:999", "tcp 192.0.2.2:999 192.0.2.2:80"}},
		{"UDP keeps its peer", false, []string{"udp 192.0.2.1:999 192.0.2.9:53"}, []string{"udp 192.0.2.2:999 192.0.2.9:53"}},
	} {
		var files []*fdinfo.FileEntry
		for _, socket := range tc.dumped {
			files = append(files, socketEntry(socket))
		}
		to.SharedNetwork = tc.shared
		got, err := fitted(t, to, files...)
		if err != nil || len(got) != len(tc.want) {
			t.Fatalf("%s: got %v, %v", tc.name, got, err)
		}
		for i, want := range tc.want {
			if !proto.Equal(got[i], socketEntry(want)) {
				t.Errorf("%s: got %v, want %s", tc.name, got[i], want)
			}
		}
	}

	to.NewAddrs = to.NewAddrs[:1]
	if _, err := fitted(t, to, socketEntry("tcp 192.0.2.1:80")); err == nil || !strings.Contains(err.Error(), "192.0.2.1") {
		t.Errorf("without an IPv4 address: got %v", err)
	}
}

func TestFitRenewsFiles(t *testing.T) {
	token, other := imagetest.File(1, "/sa/..old/token"), imagetest.File(2, "/bin/app")
	token.Reg.Size, other.Reg.Size = new(uint64(9)), new(uint64(9))
	got, err := fitted(t, Destination{Renewed: map[string]string{"/sa/..old/token": "/sa/..new/token"}}, token, other)
	if err != nil || !proto.Equal(got[0], imagetest.File(1, "/sa/..new/token")) || !proto.Equal(got[1], other) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestFitSetsHostnameAndSparesTheStore(t *testing.T) {
	const img = "utsns-12.img"
	store, dir := t.TempDir(), t.TempDir()
	listener := socketEntry("tcp 192.0.2.1:80")
	err := errors.Join(
		image.WriteEntries(filepath.Join(store, img), "UTSNS", &utsns.UtsnsEntry{Nodename: new("source"), Domainname: new("old")}),
		(&image.Dump{Files: []*fdinfo.FileEntry{listener}}).WriteFiles(store),
		os.Link(filepath.Join(store, img), filepath.Join(dir, img)),
		os.Link(filepath.Join(store, "files.img"), filepath.Join(dir, "files.img")),
	)
	imagetest.Must(t, err)
	_, err = Fit(dir, Destination{
		Hostname: "clone", Domainname: "new",
		OldAddrs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, NewAddrs: []netip.Addr{netip.MustParseAddr("192.0.2.2")},
	})
	imagetest.Must(t, err)
	for dir, want := range map[string]string{store: "source.old", dir: "clone.new"} {
		got, err := image.ReadSingle(filepath.Join(dir, img), &utsns.UtsnsEntry{})
		if err != nil || got.GetNodename()+"."+got.GetDomainname() != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
	if got, err := image.Open(store); err != nil || !proto.Equal(got.Files[0], listener) {
		t.Errorf("the store's socket became %v, %v", got, err)
	}
}
