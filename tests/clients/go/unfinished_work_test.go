package goclient

import (
	"slices"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func TestRestartTimersFireOnceEachAcrossAKill(t *testing.T) {
	f := newFixture(t)
	queue := f.createTopic(1)[0]
	f.puller()
	texts := numbered("timer", 200)
	// Some fire before the kill, some fall due while the broker is down, and some after that.
	for index, text := range texts {
		f.send(timed(queue, text, "TIMER_DELAY_MS", int64(1+7*index)))
	}
	eventually(t, true, func() bool { return len(f.read(queue)) >= 20 }, "whether timers are firing")
	f.restart("kill", "start with other cores")
	equal(t, sorted(texts), sorted(bodies(f.readOnceItHolds(len(texts), queue))), "bodies")
}

func TestRestartUndecidedTransactionsAreCheckedAfterAKill(t *testing.T) {
	f := newFixture(t)
	queue := f.createTopic(1)[0]
	before := f.newTransactor(queue, script{})
	before.transact("committed", commit)
	f.readOnceItHolds(1, queue)
	before.transact("to-commit", unknown)
	before.transact("to-roll-back", unknown)
	f.restart("kill", "start with other cores")

	after := f.newTransactor(queue, script{"committed": {commit}, "to-commit": {commit}, "to-roll-back": {rollBack}})
	after.expectFinally("committed", "to-commit")
	eventually(t, true, func() bool { return after.checks("to-roll-back") > 0 }, "whether the other was checked too")
}

func TestRestartAPendingRetryArrivesAfterAKill(t *testing.T) {
	f := newFixture(t)
	queue := f.createTopic(1)[0]
	f.send(message(queue, "job"))
	before := f.joinAs(behaviour{fails: failsAtFirst(1)})
	before.expectAtLeast([]string{"job"})
	// The client moves past a failed message once the broker has taken it back.
	before.leave()
	f.restart("kill", "start")

	equal(t, []string{"job"}, bodies(f.readOnceItHolds(1, f.awaitQueues("%RETRY%"+f.group, 1)[0])), "retries")
	after := f.join("*")
	eventually(t, true, func() bool {
		return slices.ContainsFunc(after.deliveries(), func(one delivery) bool { return one.retries == 1 })
	}, "whether the retry was received")
}

func TestRestartOrderedConsumptionGoesOnInOrderAfterAKill(t *testing.T) {
	f := newFixture(t)
	queues := f.createTopic(2)
	texts := f.deal("step", 40, queues...)
	// One client id for both, since another would have to outwait the locks.
	instance := consumer.WithInstance(newInstanceName())
	stuck := func(message *primitive.MessageExt) bool { return message.QueueOffset == 10 }
	before := f.joinAs(behaviour{ordered: true, fails: stuck}, instance)
	before.expectAtLeast(texts[:22])
	f.restart("kill", "start")

	after := f.joinAs(behaviour{ordered: true}, instance)
	after.expectAtLeast(texts[20:])
	for _, queue := range queues {
		f.expectHandover(queue, 20, before, after)
	}
}
