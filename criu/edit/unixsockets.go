package edit

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	sockopts "github.com/checkpoint-restore/go-criu/v8/crit/images/sk-opts"
	packet "github.com/checkpoint-restore/go-criu/v8/crit/images/sk-packet"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// externalUnixSocket marks the stand-in that CRIU dumps for a peer outside the process tree.
const externalUnixSocket = 1 << 0

// cutUnixSockets makes each connection to the outside look as if its peer had closed it. It
// returns the files that remain.
func cutUnixSockets(dir string, files []*fdinfo.FileEntry) ([]*fdinfo.FileEntry, error) {
	outside := map[uint32]bool{}
	files = slices.DeleteFunc(files, func(file *fdinfo.FileEntry) bool {
		external := file.GetUsk().GetUflags()&externalUnixSocket != 0
		if external {
			outside[file.GetUsk().GetIno()] = true
		}
		return external
	})
	cut := map[uint32]bool{}
	for _, file := range files {
		if socket := file.GetUsk(); socket != nil && outside[socket.GetPeer()] {
			socket.Peer, cut[file.GetId()] = new(uint32(0)), true
			if socket.GetType() != unix.SOCK_DGRAM {
				socket.Shutdown = sockopts.SkShutdown_BOTH.Enum()
			}
		}
	}
	if len(cut) == 0 {
		return files, nil
	}
	// What the peer had sent is the source's to answer.
	queues := filepath.Join(dir, "sk-queues.img")
	img, err := image.Decode(queues, &packet.SkPacketEntry{})
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	} else if err != nil {
		return nil, err
	}
	img.Entries = slices.DeleteFunc(img.Entries, func(entry *crit.CriuEntry) bool {
		queued, ok := entry.Message.(*packet.SkPacketEntry)
		return ok && cut[queued.GetIdFor()]
	})
	return files, image.Encode(queues, img)
}

// BoundPaths lists the paths at which a restore of the images in dir makes Unix sockets.
func BoundPaths(dir string) ([]string, error) {
	files, err := image.ReadFiles(dir)
	var paths []string
	for _, file := range files {
		name, _, _ := strings.Cut(string(file.GetUsk().GetName()), "\x00")
		if name != "" && !path.IsAbs(name) {
			name = path.Join("/", file.GetUsk().GetNameDir(), name)
		}
		if name != "" {
			paths = append(paths, name)
		}
	}
	return paths, err
}
