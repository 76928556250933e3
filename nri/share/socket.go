package share

import (
	"encoding/json"
	"net/http"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// ServeFetch answers [record.FetchPath].
func (s *Sharer) ServeFetch(w http.ResponseWriter, r *http.Request) {
	var request record.FetchRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	plan, err := record.Root(s.Config.StateDir).Container(request.ContainerID).Plan()
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	// A write fails only when the runtime has given up.
	d, err := s.obtain(plan, request.Found)
	if d != nil {
		w.Header().Set(record.FetchWarmUpHeader, d.WarmUp.String())
		_ = http.NewResponseController(w).Flush()
		err = d.wait(r.Context())
	}
	var result record.FetchResult
	if err != nil {
		result.Failure = new(outcomeOf(err))
		result.Problem = snapshot.ProblemOf(err)
	}
	_ = json.NewEncoder(w).Encode(result)
}
