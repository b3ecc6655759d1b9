package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const (
	codeNoPermission = 16
	codeNoTopic      = 17
	codeNoGroup      = 26
)

func TestEverydayTheFirstSendCreatesATopic(t *testing.T) {
	f := parallelFixture(t)
	client := f.newProducer(producer.NewRoundRobinQueueSelector())
	reply, err := client.SendSync(t.Context(), primitive.NewMessage(f.topic, []byte("first")))
	succeed(t, err)
	f.awaitQueues(f.topic, 4)
	equal(t, []string{"first"}, bodies(f.read(reply.MessageQueue)), "bodies")
}

func TestEverydayADeletedTopicIsGoneAndComesBackEmpty(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	f.consumeRound(queues, 1)
	f.deleteTopic()
	_, err := f.puller().PullFrom(t.Context(), queues[0], 0, 32)
	f.expectRefusal(codeNoTopic, err)

	// Old messages would be received too, and an old offset would make the group skip the new ones.
	f.disconnect()
	f.consumeRound(f.createTopic(4), 1)
}

func TestEverydayAReadOnlyTopicIsReadButNotWritten(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	texts := f.deal("kept", 3, queue)
	f.configure(f.topic, 1, readOnly)
	f.awaitQueues(f.topic, 0)
	f.expectNoRoute()
	equal(t, texts, bodies(f.read(queue)), "bodies")
}

func TestEverydayAWriteOnlyTopicIsWrittenButNotRead(t *testing.T) {
	f := parallelFixture(t)
	f.configure(f.topic, 1, writeOnly)
	queue := f.awaitQueues(f.topic, 1)[0]
	texts := f.deal("hidden", 3, queue)
	_, err := f.puller().PullFrom(t.Context(), queue, 0, 32)
	f.expectRefusal(codeNoPermission, err)
	f.configure(f.topic, 1, readWrite)
	equal(t, texts, bodies(f.read(queue)), "bodies")
}

func TestStrictATopicTakesSendsOnlyWhileItExists(t *testing.T) {
	f := parallelFixture(t)
	f.expectNoRoute()
	queue := f.createTopic(1)[0]
	equal(t, 0, f.send(message(queue, "in time")).QueueOffset, "the first offset")

	// The producer still holds the route, so this refusal comes from the broker.
	f.deleteTopic()
	_, err := f.producer().SendSync(t.Context(), message(queue, "too late"))
	f.expectRefusal(codeNoTopic, err)
}

// This client's admin package cannot create a group, so only the refusal is tested.
func TestStrictAnUnknownGroupMayNotPull(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	f.deal("guarded", 3, queue)
	_, err := f.puller().PullFrom(t.Context(), queue, 0, 32)
	f.expectRefusal(codeNoGroup, err)
}
