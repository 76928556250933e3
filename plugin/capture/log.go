package capture

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// maxLogRead is far more than it takes to meet a line of plain text, in a log that has any.
const maxLogRead = 1 << 20

// noteLogFormat records what a line must look like in a clone's log.
func (j *Job) noteLogFormat() error {
	if log, err := os.Open(j.request.LogPath); err == nil { // a container need not have one
		defer log.Close()
		j.manifest.Log = logFormat(log)
	}
	return nil
}

// logFormat reads a log of CRI's. Each record has a time, a stream, F or P for a full or a partial line, and the text.
func logFormat(log io.Reader) (format snapshot.LogFormat) {
	partial := map[string][]byte{} // by stream
	for records := bufio.NewReader(io.LimitReader(log, maxLogRead)); ; {
		record, err := records.ReadBytes('\n')
		if err != nil {
			return format
		}
		fields := bytes.SplitN(bytes.TrimSuffix(record, []byte("\n")), []byte(" "), 4)
		if len(fields) < 4 {
			continue
		}
		stream := string(fields[1])
		partial[stream] = append(partial[stream], fields[3]...)
		if bytes.HasPrefix(fields[2], []byte("P")) {
			continue
		}
		line := bytes.TrimSpace(partial[stream])
		delete(partial, stream)
		switch {
		case len(line) == 0 || bytes.Contains(line, []byte(snapshot.OriginPrefix)):
		case line[0] == '{' && json.Valid(line):
			format = snapshot.JSONLog
		default:
			return snapshot.TextLog
		}
	}
}
