package exchange

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// RequestPrefix and an ID make the key of a Request on a pod. Each has a key of its own, so that
// writers need not agree with each other.
const RequestPrefix = "request.rekindle.dev/"

// MaxRequests is how many of a pod's requests its node works on at once. The rest wait.
const MaxRequests = 16

// Request asks a pod's node for a snapshot. It stands until its writer takes it off the pod.
type Request struct {
	ID string `json:"-"`
	// PodUID keeps a copy of the pod from inheriting the request.
	PodUID string `json:"podUID"`
	// Name is the name to capture under. Without one the request is for whichever snapshot a new pod
	// like this one would restore. It waits for a first capture, and causes none.
	Name string `json:"name,omitempty"`
	// Containers is empty for those that the pod selects, and those that Settings lists.
	Containers []string `json:"containers,omitempty"`
	// Settings are as in settings.AnnotationContainers, and override the pod's.
	Settings json.RawMessage `json:"settings,omitempty"`
}

// Requests returns the requests on a pod, in a steady order.
func Requests(podUID string, annotations map[string]string) []Request {
	var requests []Request
	texts := under(RequestPrefix, annotations)
	for _, id := range slices.Sorted(maps.Keys(texts)) {
		r, ok := decode[Request](texts[id])
		if ok && r.PodUID == podUID && len(requests) < MaxRequests {
			r.ID = id
			requests = append(requests, r)
		}
	}
	return requests
}

// Overrides reads Settings. The error is a [*settings.Error].
func (r Request) Overrides() ([]settings.Container, error) {
	if len(r.Settings) == 0 {
		return nil, nil
	}
	pod, err := settings.Parse(map[string]string{settings.AnnotationContainers: string(r.Settings)})
	return pod.Containers, err
}

// Targets names the containers to capture, given those that the pod selects.
func (r Request) Targets(selected []string) []string {
	if len(r.Containers) > 0 {
		return r.Containers
	}
	targets := slices.Clone(selected)
	overrides, _ := r.Overrides() // the selected containers answer for a mistake
	for _, s := range overrides {
		if !slices.Contains(targets, s.Name) {
			targets = append(targets, s.Name)
		}
	}
	return targets
}

// Result sums up what the node has answered so far: the first failure, or else the first container
// that is still awaited, or else success. It has the snapshots only then.
func (r Request) Result(report PodReport) (result Answer, snapshots []Snapshot) {
	if refusal, ok := report.Refused[r.ID]; ok {
		return Answer{Outcome: refusal, Final: true}, nil
	}
	if len(report.Selected) == 0 {
		return unanswered(), nil
	}
	var awaited []Answer
	for _, name := range r.Targets(report.Selected) {
		answer, ok := report.Containers[name].Answers[r.ID]
		if !ok {
			answer = unanswered()
		}
		answer.Outcome = answer.About(name)
		result = answer
		switch {
		case !answer.Final:
			awaited = append(awaited, answer)
		case answer.Snapshot == nil:
			return answer, nil
		default:
			snapshots = append(snapshots, *answer.Snapshot)
		}
	}
	if len(awaited) > 0 {
		return awaited[0], nil
	}
	return result, snapshots
}
