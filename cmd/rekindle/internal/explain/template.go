package explain

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// check foretells from a template what the node would say. It returns the containers whose settings are known.
func (f *Facts) check(w workload.Workload) (Explanation, []selected) {
	e := Explanation{
		Ref: w.Ref, OptedIn: w.OptedIn(), CanCapture: true, CanRestore: true,
		Obstacles: []reason.Outcome{}, Notes: []string{}, Changes: []Change{},
	}
	pod := w.NextPod()
	if len(pod.Spec.Containers) == 0 {
		e.ruleOut(reason.ContainerNotFound.Because("its pod has no container; add one"))
		return e, nil
	}
	if settings.OptedOut(pod.Annotations) {
		e.ruleOut(reason.NotOptedIn.Because("it has opted out; set %s to auto to change that", settings.AnnotationSnapshot))
		return e, nil
	}
	if !e.OptedIn {
		e.suggestOptIn(w)
	}
	f.checkRuntime(&e, w)
	if f.nodes != nil && len(f.nodes) == 0 {
		e.ruleOut(reason.NodeUnsupported.Because("rekindled has reported from no node; install it, with its kubeconfig set"))
	}
	request, err := settings.Parse(pod.Annotations)
	if err != nil {
		e.ruleOut(settings.Outcome(err))
		return e, nil
	}
	if request.KeepState {
		f.checkKeeping(&e, w)
	}
	if request.Sleep.After > 0 {
		f.checkSleep(&e, w, request.Sleep)
	}
	noSnapshot := request.Mode == settings.ModeManual && request.RestoreFrom == nil && request.Checkpoint == ""
	_, modeIsSet := pod.Annotations[settings.AnnotationSnapshot]
	e.OnlySleeps = noSnapshot && !modeIsSet && !request.KeepState
	if noSnapshot && request.KeepState || e.OnlySleeps {
		return e, nil
	}
	containers := f.checkContainers(&e, w, request)
	e.notePod(pod, request.Select(podspec.Names(pod), nil))
	f.checkSource(&e, w, request)
	return e, containers
}

func (e *Explanation) suggestOptIn(w workload.Workload) {
	outcome := settings.NotOptedIn()
	switch {
	case w.Kind != workload.Pod && settings.Misplaced(w.Object.GetAnnotations()):
		outcome.Message = "Rekindle's annotations are on the workload itself; move them into its pod template"
	case w.Admission.Missing != "":
		outcome.Message = "the namespace's label does nothing, because " + w.Admission.Missing + "; opt the pod in itself"
	case w.Admission.Labelled:
		outcome.Message = "the namespace's label leaves the pod out, because " + podspec.LeftOut(w.NextPod())
	}
	e.ruleOut(outcome)
	e.suggest(Change{
		Setting: settings.AnnotationSnapshot, Needed: true,
		Means: "replicas may share whatever it computes before it is Ready, such as a key or an ID that it makes up at start",
		apply: func(p *patch) { p.annotate(settings.AnnotationSnapshot, string(settings.ModeAuto)) },
	})
}

func (f *Facts) sourcesOf(pod *corev1.Pod) settings.Sources {
	sources := settings.Sources{Annotations: pod.Annotations, Lifecycles: exchange.Lifecycles{}, Containers: podspec.Names(pod)}
	maps.Copy(sources.Lifecycles, f.Lifecycles)
	maps.Copy(sources.Lifecycles, f.declared)
	return sources
}

func (f *Facts) checkContainers(e *Explanation, w workload.Workload, request settings.Pod) (containers []selected) {
	pod := w.NextPod()
	sources := f.sourcesOf(pod)
	// A pod with no settings takes its snapshot's.
	known := len(request.Containers) > 0 || request.RestoreFrom == nil || request.Lifecycle != ""
	if f.Lifecycles == nil && request.Lifecycle != "" && f.declared[request.Lifecycle] == nil {
		e.note("its settings were not checked, because ClusterLifecycle %q could not be read", request.Lifecycle)
		sources.Lifecycles[request.Lifecycle] = []byte("{}")
		known = false
	}
	for _, name := range request.Select(sources.Containers, nil) {
		container, _ := podspec.Find(pod, name)
		choice := sources.Choose(name, container.NamedPorts())
		e.noteDevices(container, choice.Settings)
		e.noteVolumes(container, choice.Settings)
		e.noteProbes(container)
		if choice.Mistake != nil {
			e.ruleOut(settings.Outcome(choice.Mistake))
		}
		if known && choice.Mistake == nil {
			c := selected{container, choice, slices.Contains(f.boundAccounts, cmp.Or(pod.Spec.ServiceAccountName, "default"))}
			containers = append(containers, c)
			e.judge(w, c)
			f.checkReleases(e, choice.Written)
		} else {
			e.judgeSupport(container)
		}
	}
	return containers
}

// judge puts a container's template to the rules that the node goes by.
func (e *Explanation) judge(w workload.Workload, c selected) {
	request, chosen := c.choice.Request, c.choice.Settings
	template := match.Container{Facts: c.Facts(chosen), Settings: chosen}
	template.Use = match.Use{Capture: true, Automatic: request.Mode == settings.ModeAuto}
	capture := match.Judge(template, snapshot.Evidence{})
	template.Use = match.Use{Automatic: request.Mode == settings.ModeAuto && request.RestoreFrom == nil}
	restore := match.Judge(template, snapshot.Evidence{})

	if len(capture.List) > 0 {
		e.CanCapture = false
	}
	// Without a name to restore from, what is never captured is never restored.
	if len(restore.List) > 0 || len(capture.List) > 0 && request.RestoreFrom == nil {
		e.CanRestore = false
	}
	for _, obstacle := range restore.List {
		if !slices.Contains(capture.List, obstacle) {
			capture.List = append(capture.List, obstacle)
		}
	}
	for _, outcome := range capture.Each() {
		e.Obstacles = append(e.Obstacles, outcome.About(c.Name))
	}
	for _, obstacle := range capture.List {
		e.suggestVouch(w, c, obstacle.Vouch, true)
		if obstacle.Reason == reason.NoReadinessProbe {
			e.suggestProbe(c)
		}
	}
}

// judgeSupport is judge for a container whose settings are not known.
func (e *Explanation) judgeSupport(c podspec.Container) {
	for _, outcome := range match.Unsupported(c.Facts(settings.Container{})).Each() {
		e.ruleOut(outcome.About(c.Name))
	}
}
