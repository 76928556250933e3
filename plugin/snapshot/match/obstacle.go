package match

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// Obstacle is one thing that stands in the way.
type Obstacle struct {
	Reason reason.Reason
	// Problem names the cause, and any way out other than Vouch.
	Problem string
	// Vouch is zero if no setting lifts it.
	Vouch settings.Vouch
}

func obstacle(r reason.Reason, format string, args ...any) Obstacle {
	return Obstacle{Reason: r, Problem: fmt.Sprintf(format, args...)}
}

func (o Obstacle) unless(vouch settings.Vouch) Obstacle {
	o.Vouch = vouch
	return o
}

// Obstacles are all of one container's.
type Obstacles struct {
	List     []Obstacle
	settings settings.Container
}

const (
	// maxMessage leaves room for the container's name in a condition's message, which has 1024 bytes.
	maxMessage = 940
	separator  = ". Also, "
	ellipsis   = "…"
	// minProblem is enough to tell one problem from another.
	minProblem = 40
)

// Outcome sums them up under the first one's reason. It is nil if there is none.
func (o Obstacles) Outcome() *reason.Outcome {
	if len(o.List) == 0 {
		return nil
	}
	var problems []string
	for _, found := range o.List {
		problems = append(problems, found.Problem)
	}
	advice := o.advice()
	room := maxMessage - len(advice) - len(problems)*len(separator+ellipsis)
	return new(o.List[0].Reason.Because("%s%s", strings.Join(shorten(problems, room), separator), advice))
}

// Refusal is the error for a container that has obstacles.
type Refusal struct {
	reason.Outcome
	Obstacles []exchange.Obstacle
}

func (r Refusal) Unwrap() error { return r.Outcome }

// Err returns a [Refusal], or nil if there is no obstacle.
func (o Obstacles) Err() error {
	if len(o.List) == 0 {
		return nil
	}
	refusal := Refusal{Outcome: *o.Outcome()}
	for _, found := range o.List[:min(len(o.List), exchange.MaxObstacles)] {
		outcome := found.Reason.Because("%.*s", maxMessage, found.Problem)
		refusal.Obstacles = append(refusal.Obstacles, exchange.Obstacle{Outcome: outcome, Vouch: found.Vouch})
	}
	return refusal
}

// Each returns one outcome for each, for a reader with room for them all. The last has the lines to paste.
func (o Obstacles) Each() []reason.Outcome {
	var outcomes []reason.Outcome
	for _, found := range o.List {
		outcomes = append(outcomes, found.Reason.Because("%s", found.Problem))
	}
	for i, found := range slices.Backward(o.List) {
		if found.Vouch != (settings.Vouch{}) {
			outcomes[i].Message += o.advice()
			break
		}
	}
	return outcomes
}

// shorten keeps every cause. It first drops the advice that follows each, and then cuts them alike.
func shorten(problems []string, limit int) []string {
	if len(strings.Join(problems, "")) <= limit {
		return problems
	}
	for i, problem := range problems {
		problems[i], _, _ = strings.Cut(problem, "; ")
	}
	if len(strings.Join(problems, "")) <= limit {
		return problems
	}
	for i, problem := range problems {
		share := max(limit/len(problems), minProblem)
		if len(problem) > share {
			problems[i] = strings.ToValidUTF8(problem[:share], "") + ellipsis
		}
	}
	return problems
}

// advice gives the lists that lift all that can be lifted, with what the settings have in them already.
func (o Obstacles) advice() string {
	var allow, volumes, variables []string
	for _, found := range o.List {
		allow = append(allow, string(found.Vouch.Allow))
		volumes = append(volumes, found.Vouch.IgnoreVolume)
		variables = append(variables, found.Vouch.PerPodEnv)
	}
	var allowed []string
	for _, allowance := range o.settings.Allow {
		allowed = append(allowed, string(allowance))
	}
	fields := flowList("allow", allowed, allow) + flowList("ignoreVolumes", o.settings.IgnoreVolumes, volumes) +
		flowList("perPodEnv", o.settings.PerPodEnv, variables)
	if fields == "" {
		return ""
	}
	return fmt.Sprintf(". If the application bears that, add to the pod's annotations: %s: '[{name: %s%s}]'",
		settings.AnnotationContainers, yamlWord(o.settings.Name), fields)
}

// flowList is "" if nothing is to be added.
func flowList(key string, present, added []string) string {
	added = slices.DeleteFunc(added, func(item string) bool { return item == "" })
	if len(added) == 0 {
		return ""
	}
	var words []string
	for _, item := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(present, added)))) {
		words = append(words, yamlWord(item))
	}
	return fmt.Sprintf(", %s: [%s]", key, strings.Join(words, ", "))
}

// yamlWord keeps a pod's text one value, inside a single-quoted YAML string.
func yamlWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"
	if strings.Trim(text, plain) == "" && !strings.EqualFold(text, "null") {
		return text
	}
	return strings.ReplaceAll(strconv.Quote(text), "'", "''")
}
