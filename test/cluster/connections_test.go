package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// backendState makes a puppet a queue, a lock, a topic and a ledger.
const backendState = `
import itertools, threading
queue, lock, published, ledger = itertools.count(), threading.Lock(), threading.Event(), []`

// backendClient lets a puppet run Python in the backend, over a connection that it keeps or a new one.
const backendClient = `
import http.client, threading, time
def dial(): return http.client.HTTPConnection(%q)
def ask(source, kept=None):
    connection = kept or dial()
    connection.request('POST', '/eval', source)
    answer = json.load(connection.getresponse())
    if not kept: connection.close()
    return answer`

// backend starts a pod on plain runc, which the trial's puppets can ask.
func (tr *trial) backend() *kube.Pod {
	template := kube.Template()
	template.Annotations, template.Spec.RuntimeClassName = nil, nil
	kube.SetUp(template, backendState)
	backend := tr.Run(template)
	backend.Token()
	kube.SetUp(tr.template, fmt.Sprintf(backendClient, backend.Server(8080)))
	return backend
}

// scaleUp deploys one replica, and two more once check has seen to that.
func (tr *trial) scaleUp(backend *kube.Pod, check func(first *kube.Pod)) []*kube.Pod {
	tr.Deploy(tr.template)
	first := tr.NewPods(1, backend)[0]
	check(first)
	tr.Kubectl("scale", "deployment/web", "--replicas=3")
	return append([]*kube.Pod{first}, tr.NewPods(2, backend, first)...)
}

func (tr *trial) refusedFor(peer *kube.Pod) func(*kube.Pod) {
	return func(p *kube.Pod) {
		tr.reports(p, kube.Checkpointed, "OpenedConnections", string(peer.Server(8080)), "postRestore", "allow: [Connections]")
	}
}

func evalInEach(pods []*kube.Pod, source string) string {
	var values []string
	for _, p := range pods {
		values = append(values, kube.Eval[string](p, source))
	}
	slices.Sort(values)
	return strings.Join(values, ", ")
}

func TestEachItemOfAQueueIsClaimedOnce(t *testing.T) {
	bothWays(t, "0, 1, 2", func(tr *trial) string {
		backend := tr.backend()
		// The connection is closed again long before the probe passes.
		kube.SetUp(tr.template, `
claimed = []
worker = threading.Thread(target=lambda: claimed.append(ask('next(queue)')))
worker.start(); worker.join()`)
		return evalInEach(tr.scaleUp(backend, tr.refusedFor(backend)), "str(claimed[0])")
	})
}

const (
	opensConnections = `
def connect():
    global pool, owner, heard, subscriber
    pool, heard = dial(), []
    owner = ask('lock.acquire(False)', pool)
    subscriber = threading.Thread(target=lambda: heard.append(ask('published.wait()')))
    subscriber.start()
connect()
def on_hook(event):
    connect()
    return 200`
	usesConnections = "subscriber.join(); f'query {ask(\"6 * 7\", pool)} heard {heard} owner {owner}'"
	oneOwner        = "query 42 heard [True] owner False, query 42 heard [True] owner False, query 42 heard [True] owner True"
)

func TestPoolSubscriptionAndLock(t *testing.T) {
	bothWays(t, oneOwner, func(tr *trial) string {
		backend := tr.backend()
		kube.SetUp(tr.template, opensConnections)
		pods := tr.scaleUp(backend, tr.refusedFor(backend))
		kube.Eval[*struct{}](backend, "published.set()")
		return evalInEach(pods, usesConnections)
	})
}

func TestPostRestoreBringsTheCaptureBack(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, true)
	tr.set("lifecycle: {postRestore: {httpPost: {path: /hook, port: http}, timeoutSeconds: 60}}")
	backend := tr.backend()
	kube.SetUp(tr.template, opensConnections)
	pods := tr.scaleUp(backend, func(first *kube.Pod) { tr.captured(first) })
	for _, clone := range pods[1:] {
		tr.restored(clone)
	}
	kube.Eval[*struct{}](backend, "published.set()")
	assert.Equal(t, "what the client sees", evalInEach(pods, usesConnections), oneOwner)
}

func TestAllowingConnectionsBringsTheCaptureBack(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, true)
	tr.set("allow: [Connections]")
	backend := tr.backend()
	kube.SetUp(tr.template, "config = ask('token')")
	tr.captured(tr.run())
	assert.Equal(t, "what the clone has fetched", kube.Eval[string](tr.restored(tr.run()), "config"), backend.Token())
}
