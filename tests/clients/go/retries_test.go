package goclient

import (
	"bytes"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// The client ignores the response code when it sends a message back, so a refusal loses the message.

const retryDelay = time.Second

func TestFeaturesAFailedMessageComesBackLater(t *testing.T) {
	f := parallelFixture(t)
	f.send(message(f.createTopic(1)[0], "job"))
	f.createRetryTopic()
	member := f.joinAs(behaviour{fails: failsAtFirst(2)})
	member.expectAttempts("job 0", "job 1", "job 2")
	deliveries := member.deliveries()
	for index, retry := range deliveries[1:] {
		if waited := retry.arrival.Sub(deliveries[index].arrival); waited < retryDelay {
			t.Fatalf("retry %d came after only %v", retry.retries, waited)
		}
	}
}

func TestFeaturesAMessageThatAlwaysFailsBecomesADeadLetter(t *testing.T) {
	parallelFixture(t).failToTheEnd(noise(1, 100))
}

func TestFeaturesABodyNearTheLimitIsRetriedAndBecomesADeadLetter(t *testing.T) {
	// Leaves room for what the client's compression adds to noise.
	parallelFixture(t).failToTheEnd(noise(2, 4<<20-2048))
}

func failsAtFirst(times int32) func(*primitive.MessageExt) bool {
	return func(message *primitive.MessageExt) bool { return message.ReconsumeTimes < times }
}

// createRetryTopic saves a wait: a client that starts before the topic exists takes up to 50 s to find it.
func (f *fixture) createRetryTopic() {
	f.createQueue("%RETRY%" + f.group)
}

// deadLetter waits for the group's only dead letter.
func (f *fixture) deadLetter() *primitive.MessageExt {
	f.Helper()
	return f.readOnceItHolds(1, f.awaitQueues("%DLQ%"+f.group, 1)[0])[0]
}

func (f *fixture) failToTheEnd(body []byte) {
	sent := f.send(message(f.createTopic(1)[0], string(body)).WithTag("tag"))
	f.createRetryTopic()
	member := f.joinAs(behaviour{fails: failsAtFirst(100)}, consumer.WithMaxReconsumeTimes(2))
	expectSame := func(found *primitive.MessageExt) {
		equal(f.T, []string{sent.MsgID, "tag"}, []string{found.MsgId, found.GetTags()}, "the unique id and the tag")
		equal(f.T, true, bytes.Equal(body, found.Body), "whether the body is intact")
	}

	dead := f.deadLetter()
	expectSame(dead)
	equal(f.T, 3, dead.ReconsumeTimes, "the dead letter's failures")
	equal(f.T, f.topic, dead.GetProperty("RETRY_TOPIC"), "the dead letter's first topic")
	equal(f.T, sent.OffsetMsgID, dead.GetProperty("ORIGIN_MESSAGE_ID"), "the dead letter's first id")
	var retries []int32
	for _, delivery := range member.deliveries() {
		expectSame(delivery.MessageExt)
		equal(f.T, f.topic, delivery.Topic, "the topic")
		retries = append(retries, delivery.retries)
	}
	equal(f.T, []int32{0, 1, 2}, retries, "retries")
}
