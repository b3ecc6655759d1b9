package goclient

import (
	"context"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const (
	// How long the client lets the broker hold a pull. It cannot be changed.
	suspension = 20 * time.Second
	// A client cannot see that its pull is being held, only that no answer has come.
	timeToPark = 500 * time.Millisecond
)

func expectPull(t *testing.T, status primitive.PullStatus, nextOffset int64, result *primitive.PullResult) {
	t.Helper()
	equal(t, status, result.Status, "the pull's status")
	equal(t, nextOffset, result.NextBeginOffset, "the next offset")
}

func TestEverydayAPullReturnsARangeAndTheBounds(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	texts := f.deal("range", 10, queue)
	middle := f.pull(queue, 3, 4)
	expectPull(t, primitive.PullFound, 7, middle)
	equal(t, texts[3:7], bodies(middle.GetMessageExts()), "bodies")
	equal(t, []int64{0, 10}, []int64{middle.MinOffset, middle.MaxOffset}, "the queue's bounds")
}

func TestEverydayAnOffsetPastTheEndIsCorrected(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	f.deal("few", 3, queue)
	expectPull(t, primitive.PullOffsetIllegal, 3, f.pull(queue, 1000, 32))
}

func TestEverydayALongPollIsWokenByAnArrival(t *testing.T) {
	f := parallelFixture(t)
	// Every queue, so that some are on another core than the connection.
	queues := f.createTopic(4)
	puller := f.puller()
	for _, queue := range queues {
		var result *primitive.PullResult
		ended := make(chan error, 1)
		go func() {
			var err error
			result, err = puller.PullFrom(t.Context(), queue, 0, 32)
			ended <- err
		}()
		time.Sleep(timeToPark)
		equal(t, 0, len(ended), "answers to a long poll of an empty queue")
		f.send(message(queue, "wake"))
		within(t, suspension/2, 1, func() int { return len(ended) }, "answers to the long poll")
		succeed(t, <-ended)
		expectPull(t, primitive.PullFound, 1, result)
		equal(t, []string{"wake"}, bodies(result.GetMessageExts()), "bodies")
	}
}

func TestEverydayALongPollEndsEmptyWhenItsTimeIsUp(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	start := time.Now()
	expectPull(t, primitive.PullNoNewMsg, 0, f.pull(queue, 0, 32))
	if held := time.Since(start); held < suspension*9/10 {
		t.Fatalf("the pull was held for %v, not %v", held, suspension)
	}
}

func TestEverydayTheBrokerFiltersByTag(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	f.send(message(queue, "untagged"))
	tags := []string{"red", "绿色", "🚀", "blue"}
	for _, tag := range tags {
		f.send(tagged(queue, tag))
	}
	pullOne := func(expression string) *primitive.PullResult {
		puller := f.newPuller(f.group, expression)
		// A pull that has skipped messages is answered at once, even if it found none.
		prompt, cancel := context.WithTimeout(t.Context(), suspension/2)
		defer cancel()
		result, err := puller.PullFrom(prompt, queue, 0, 1)
		succeed(t, err)
		return result
	}
	// The client filters too. With room for one message, it finds the right one only if the broker
	// has skipped the others.
	for _, tag := range tags {
		equal(t, []string{tag}, bodies(pullOne("absent || "+tag).GetMessageExts()), "bodies")
	}
	expectPull(t, primitive.PullNoMsgMatched, 5, pullOne("absent"))
}

func TestEverydayAPullConsumerPollsItsSubscriptionAndCommits(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	texts := f.deal("polled", 40, queues...)
	client := f.newPullConsumer(f.group, f.topic, "*")
	var polled []string
	eventually(t, sorted(texts), func() []string {
		if batch, err := client.Poll(t.Context(), 100*time.Millisecond); !consumer.IsNoNewMsgError(err) {
			succeed(t, err)
			polled = append(polled, bodies(batch.GetMsgList())...)
			client.ACK(t.Context(), batch, consumer.ConsumeSuccess)
		}
		return sorted(polled)
	}, "messages polled")
	succeed(t, client.PersistOffset(t.Context(), f.topic))
	f.awaitCommitted(queues, 10)
}
