package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func TestFeaturesATransactionDecidedAtOnceIsNeverChecked(t *testing.T) {
	f := parallelFixture(t)
	x := f.newTransactor(f.createTopic(1)[0], script{})
	x.transact("rolled-back", rollBack)
	x.transact("committed", commit)
	x.expectFinally("committed")
	equal(t, 0, x.checks("rolled-back")+x.checks("committed"), "checks")
}

func TestFeaturesAnUndecidedTransactionIsCheckedUntilItIsAnswered(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	x := f.newTransactor(queue, script{"rolled-back": {rollBack}, "committed": {unknown, unknown, commit}})
	x.transact("rolled-back", unknown)
	x.transact("committed", unknown)
	equal(t, []string{"committed"}, bodies(f.read(queue)), "bodies")
	rolledBack, committed := x.checks("rolled-back"), x.checks("committed")
	if rolledBack < 1 || committed < 3 {
		t.Fatalf("there were only %d and %d checks", rolledBack, committed)
	}
	x.expectFinally("committed")
	equal(t, rolledBack+committed, x.checks("rolled-back")+x.checks("committed"), "checks")
}

func TestFeaturesACommitThatFollowsACheckDeliversNothingMore(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	x := f.newTransactor(queue, script{"slow": {commit}})
	x.transactWith("slow", func() primitive.LocalTransactionState {
		f.readOnceItHolds(1, queue)
		return commit
	})
	x.expectFinally("slow")
}
