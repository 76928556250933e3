package capture

import "github.com/rekindle-dev/rekindle/plugin/container/record"

// Due reports whether a container's automatic snapshot is wanted now: no replica has made it or is making it.
func (c *Capturer) Due(p record.Plan, r record.Result) bool {
	j := &job{Capturer: c, Request: Request{Plan: p, Result: r}}
	c.mu.Lock()
	defer c.mu.Unlock()
	return j.checkNeeded(claim{namespace: p.Pod.Namespace, key: p.Key(r)}) == nil
}
