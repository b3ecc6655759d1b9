package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestFeaturesAReplyReachesTheProducerThatAsked(t *testing.T) {
	checkReply(t, parallelFixture(t), func() {})
}

func TestRestartAReplyReachesTheProducerThatAskedAcrossAKill(t *testing.T) {
	f := newFixture(t)
	checkReply(t, f, func() { ask(t, "kill"); ask(t, "start") })
}

func checkReply(t *testing.T, f *fixture, midway func()) {
	queue := f.createTopic(1)[0]
	requester := f.newProducer(producer.NewRoundRobinQueueSelector())
	var reply *primitive.Message
	ended := make(chan error, 1)
	go func() {
		var err error
		reply, err = requester.Request(t.Context(), patience, primitive.NewMessage(f.topic, []byte("question")))
		ended <- err
	}()

	answer, err := consumer.CreateReplyMessage(f.read(queue)[0], nil)
	succeed(t, err)
	midway()
	// The client does not put the body that it is given in the reply.
	answer.Body = []byte("answer")
	responder := f.newProducer(producer.NewRoundRobinQueueSelector())
	// The client may ask before its first heartbeat, which is what tells the broker its id.
	eventually(t, nil, func() error {
		_, err := responder.SendSync(t.Context(), answer)
		return err
	}, "the error from replying")
	succeed(t, <-ended)
	equal(t, "answer", string(reply.Body), "the reply")
}
