package runc

import (
	"encoding/json"
	"errors"
	"os"
)

// Report passes an error to the shim, which shows the last one in the call's log to the user.
func (c Call) Report(failure error) error {
	f, err := os.OpenFile(c.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(LogEntry{Level: "error", Message: failure.Error()}), f.Close())
}
