package goclient

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// Left alone, a client rebalances every 20 s. Only the broker's notice makes it this quick.
const rebalanceLimit = 8 * time.Second

func TestEverydayAPushConsumerGetsTheBacklogAndThenNewMessages(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	backlog := f.deal("backlog", 200, queues...)
	member := f.join("*")
	member.expectExactly(backlog)
	member.expectExactly(append(backlog, f.deal("live", 40, queues...)...))
}

func TestEverydayAClusterRebalancesAsSoonAsAMemberJoinsOrLeaves(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	first := f.join("*")
	first.expectExactly(f.deal("alone", 8, queues...))

	second := f.join("*")
	shares := func() []int { return []int{len(first.queues()), len(second.queues())} }
	within(t, rebalanceLimit, []int{2, 2}, shares, "queues per member")
	covered := slices.Concat(first.queues(), second.queues())
	slices.SortFunc(covered, func(a, b *primitive.MessageQueue) int { return a.QueueId - b.QueueId })
	equal(t, queues, covered, "the queues of both members")
	first.expectAtLeast(f.deal("first", 8, first.queues()...))
	second.expectAtLeast(f.deal("second", 8, second.queues()...))

	second.leave()
	within(t, rebalanceLimit, queues, first.queues, "the remaining member's queues")
	first.expectAtLeast(f.deal("alone-again", 8, queues...))
}

func TestEverydayEveryBroadcastMemberGetsEveryMessage(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	broadcast := consumer.WithConsumerModel(consumer.BroadCasting)
	first, second := f.join("*", broadcast), f.join("*", broadcast)
	texts := f.deal("broadcast", 40, queues...)
	first.expectExactly(texts)
	second.expectExactly(texts)
}

// The client's heartbeat has hashes of UTF-8 bytes, which match nothing for tags outside ASCII.
// The broker has to work from the expression instead.
func TestEverydayAPushConsumerGetsOnlyItsTags(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	member := f.join("Aa || 订单 || 🚀")
	f.send(message(queue, "untagged"))
	// "BB" has the same hash as "Aa".
	for _, tag := range []string{"other", "BB", "Aa", "退款", "订单", "🛰", "🚀"} {
		f.send(tagged(queue, tag))
	}
	member.expectExactly([]string{"Aa", "订单", "🚀"})
}

func TestEverydayANewGroupFromTheLastOffsetGetsAYoungBacklog(t *testing.T) {
	f := parallelFixture(t)
	backlog := f.deal("young", 20, f.createTopic(4)...)
	f.join("*", consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset)).expectExactly(backlog)
}

func TestEverydayARestartedConsumerResumesWhereItStopped(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	f.consumeRound(queues, 1)
	f.consumeRound(queues, 2)
}

// consumeRound sends five messages to each queue, which a new member must get without any from
// earlier rounds. It returns once the member has left and the broker has its offsets.
func (f *fixture) consumeRound(queues []*primitive.MessageQueue, round int64) {
	f.Helper()
	texts := f.deal(fmt.Sprint("round", round), 5*len(queues), queues...)
	member := f.join("*")
	member.expectExactly(texts)
	member.leave()
	f.awaitCommitted(queues, 5*round)
}

// awaitCommitted waits, because the client does not wait for the reply to a commit.
func (f *fixture) awaitCommitted(queues []*primitive.MessageQueue, offset int64) {
	f.Helper()
	eventually(f.T, slices.Repeat([]int64{offset}, len(queues)), func() (offsets []int64) {
		// A consumer asks the broker only once, so each look takes a new one.
		observer := f.newPuller(f.group, "*")
		defer observer.Shutdown()
		for _, queue := range queues {
			committed, err := observer.CurrentOffset(queue)
			succeed(f.T, err)
			offsets = append(offsets, committed)
		}
		return offsets
	}, "the group's offsets")
}
