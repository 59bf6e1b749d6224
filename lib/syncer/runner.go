package syncer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/wake"
)

const (
	// lookInterval is how often a replica that is held back looks at its store, and how soon it retries a write.
	lookInterval = time.Second
	// restInterval bounds what a change that the watch missed can cost.
	restInterval = 15 * time.Minute
)

var (
	errStopped      = errors.New("the operation was canceled, or the controller gave up on this replica")
	errTurnLost     = errors.New("the replica shut down or lost the Lease while it was collecting; the next collection does the rest")
	errInterruption = errors.New(operation.Interrupted)
)

// collectable is the store as a runner sees it.
type collectable interface {
	activity() operation.Store
	// collect returns what was removed, if it came to that, and a note on it.
	collect(ctx context.Context) (*v1alpha1.CollectionResult, string, error)
	reportCollection(at time.Time, err error)
}

// runner plays one replica's part in each RegistryOperation. It makes no request while there is none to play.
type runner struct {
	operations *operations
	store      collectable
	turn       *turn
	log        *slog.Logger
	self       operation.Replica
}

func (r *runner) run(ctx context.Context) {
	defer r.turn.leave()
	for failing := false; ctx.Err() == nil; {
		changed, granted := r.operations.changed.Next(), r.turn.granted.Next()
		op, action, err := r.step(ctx)
		if err != nil && !failing && !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.log.Warn("cannot follow the operations", "error", err)
		}
		switch failing = err != nil; {
		case failing:
			// The turn is kept meanwhile, or the controller would take the replica for lost.
			wake.Wait(ctx, lookInterval, changed)
		case action == operation.Collect:
			r.collect(ctx, *op)
		case action == operation.Queue:
			r.turn.join(ctx)
			wake.Wait(ctx, lookInterval, changed, granted)
		case action == operation.AwaitQuiet:
			r.turn.leave()
			wake.Wait(ctx, lookInterval, changed)
		default:
			r.turn.leave()
			wake.Wait(ctx, restInterval, changed)
		}
	}
	if r.self.Outcome != nil {
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
		defer cancel()
		r.turn.leave()
		// If this fails, the next process reports the interruption.
		_, _, _ = r.step(farewell)
	}
}

// step brings the replica's entry up to date, and returns what to do next.
func (r *runner) step(ctx context.Context) (*v1alpha1.RegistryOperation, operation.Action, error) {
	all, err := r.operations.list(ctx)
	op := operation.Assigned(all, r.self.Node)
	if err != nil {
		return nil, operation.Rest, err
	}
	if op == nil {
		r.self.Outcome = nil
		return nil, operation.Rest, nil
	}
	r.self.Now, r.self.Store, r.self.HasTurn = time.Now(), r.store.activity(), r.turn.held() != nil
	status, action := r.self.Step(*op)
	if action == operation.Collect {
		r.self.Begun, r.self.Outcome = op.UID, nil
	}
	before, after := operation.Entry(op.Status, r.self.Node), operation.Entry(status, r.self.Node)
	if before.Phase == after.Phase && before.Reason == after.Reason {
		return op, action, nil
	}
	if err := r.operations.replaceStatus(ctx, *op, status); err != nil {
		return nil, operation.Rest, err
	}
	r.log.Info("operation", "name", op.Name, "phase", after.Phase, "reason", after.Reason, "message", after.Message)
	if after.Message == operation.Interrupted {
		r.store.reportCollection(r.self.Now, errInterruption)
	}
	return op, action, nil
}

// collect ends with the turn at the latest, so that no two replicas ever collect at once.
func (r *runner) collect(ctx context.Context, op v1alpha1.RegistryOperation) {
	turn := r.turn.held()
	if turn == nil {
		return
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(turn, func() { stop(errTurnLost) })()
	var watching sync.WaitGroup
	watching.Go(func() {
		if r.awaitStop(ctx, op) {
			stop(errStopped)
		}
	})
	result, note, err := r.store.collect(ctx)
	outcome := operation.Outcome{Result: result, Note: note}
	if err != nil && ctx.Err() != nil {
		if err = errTurnLost; errors.Is(context.Cause(ctx), errStopped) {
			err, outcome.Stopped = errStopped, true
		}
	}
	stop(nil)
	watching.Wait()
	outcome.Failure = describe(err)
	r.self.Outcome = &outcome
	r.store.reportCollection(time.Now(), err)
}

// awaitStop returns true when the collection for op must stop, and false when ctx ends.
func (r *runner) awaitStop(ctx context.Context, op v1alpha1.RegistryOperation) bool {
	for ctx.Err() == nil {
		changed := r.operations.changed.Next()
		// Without the API server the lease runs out, and that stops the collection.
		all, _ := r.operations.list(ctx)
		if slices.ContainsFunc(all, func(seen v1alpha1.RegistryOperation) bool {
			return seen.UID == op.UID && operation.MustStop(seen, r.self.Node)
		}) {
			return true
		}
		wake.Wait(ctx, lookInterval, changed)
	}
	return false
}
