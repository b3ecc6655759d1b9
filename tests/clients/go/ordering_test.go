package goclient

import (
	"slices"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func TestFeaturesAFailureHoldsUpAnOrderedQueue(t *testing.T) {
	f := parallelFixture(t)
	f.deal("step", 3, f.createTopic(1)...)
	fails := func(message *primitive.MessageExt) bool {
		return message.QueueOffset == 1 && message.ReconsumeTimes < 2
	}
	member := f.joinAs(behaviour{ordered: true, fails: fails})
	member.expectAttempts("step-0 0", "step-1 0", "step-1 1", "step-1 2", "step-2 0")
}

func TestFeaturesAnOrderedConsumerGivesUpToTheDeadLetters(t *testing.T) {
	f := parallelFixture(t)
	f.deal("step", 2, f.createTopic(1)...)
	fails := func(message *primitive.MessageExt) bool { return string(message.Body) == "step-0" }
	// In order, this client makes one retry more than its limit.
	member := f.joinAs(behaviour{ordered: true, fails: fails}, consumer.WithMaxReconsumeTimes(1))
	member.expectAttempts("step-0 0", "step-0 1", "step-0 2", "step-1 0")
	equal(t, "step-0", string(f.deadLetter().Body), "the dead letter")
}

func TestFeaturesLockedQueuesChangeHandsInOrderWhenTheirHolderLeaves(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(2)
	holder := f.joinAs(behaviour{ordered: true})
	texts := f.deal("alone", 20, queues...)
	holder.expectExactly(texts)

	heir := f.joinAs(behaviour{ordered: true})
	eventually(t, queues, heir.queues, "queues that the second member asks for")
	texts = append(texts, f.deal("contested", 100, queues...)...)
	holder.expectExactly(texts)
	equal(t, nil, heir.texts(), "messages from queues that another member has locked")

	left := make(chan error)
	go func() { left <- holder.client.Shutdown() }()
	texts = append(texts, f.deal("meanwhile", 100, queues...)...)
	succeed(t, <-left)
	last := f.deal("inherited", 20, queues...)
	heir.expectAtLeast(last)
	for _, queue := range queues {
		f.expectHandover(queue, (len(texts)+len(last))/len(queues), holder, heir)
	}
}

// expectHandover lets the heir repeat what the holder had not committed, but neither skip or swap anything.
func (f *fixture) expectHandover(queue *primitive.MessageQueue, end int, holder, heir *member) {
	f.Helper()
	before, after := slices.Compact(holder.offsets(queue)), heir.offsets(queue)
	equal(f.T, span(0, len(before)), before, "the holder's offsets")
	equal(f.T, span(end-len(after), end), after, "the heir's offsets")
	if len(before)+len(after) < end {
		f.Fatalf("messages are skipped between %v and %v", before, after)
	}
}

func (m *member) offsets(queue *primitive.MessageQueue) (offsets []int) {
	for _, delivery := range m.deliveries() {
		if delivery.Queue.QueueId == queue.QueueId {
			offsets = append(offsets, int(delivery.QueueOffset))
		}
	}
	return offsets
}

func span(start, end int) (numbers []int) {
	for number := start; number < end; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}
