package kube

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"
)

// Queue is a work queue that tries a failed job again after a pause, which doubles.
type Queue[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
}

// Unlimited lets all of a queue's jobs run at once.
const Unlimited = -1

// NewQueue takes the first pause and the longest.
func NewQueue[T comparable](first, longest time.Duration) Queue[T] {
	return Queue[T]{workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](first, longest))}
}

// Run works on up to so many jobs at once, and never twice at once on the same. It returns when ctx and all of them have ended.
func (q Queue[T]) Run(ctx context.Context, atOnce int, work func(context.Context, T) error) {
	defer context.AfterFunc(ctx, q.ShutDown)()
	var running errgroup.Group
	running.SetLimit(atOnce)
	for {
		job, shutDown := q.Get()
		if shutDown || ctx.Err() != nil {
			_ = running.Wait() // a job's error stays in the queue
			return
		}
		running.Go(func() error {
			defer q.Done(job)
			if work(ctx, job) != nil {
				q.AddRateLimited(job)
			} else {
				q.Forget(job)
			}
			return nil
		})
	}
}

// Failing reports whether the job's last try has failed, so that another is planned.
func (q Queue[T]) Failing(job T) bool { return q.NumRequeues(job) > 0 }
