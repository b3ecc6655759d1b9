package goclient

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const (
	writeOnly = 2
	readOnly  = 4
	readWrite = readOnly | writeOnly
)

var instances atomic.Int32

// A fixture is one scenario's topic, group and clients. Clients start on first use and stop with
// the scenario.
type fixture struct {
	*testing.T
	topic, group    string
	shutdowns       []func() error
	startedProducer rocketmq.Producer
	startedPuller   rocketmq.PullConsumer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, topic: t.Name(), group: t.Name() + "-group"}
	t.Cleanup(f.disconnect)
	return f
}

// parallelFixture is for a scenario that can share the broker with others.
func parallelFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t)
}

// disconnect stops every client, so that later calls use new connections and no cached route.
func (f *fixture) disconnect() {
	for _, shutdown := range slices.Backward(f.shutdowns) {
		succeed(f.T, shutdown())
	}
	f.shutdowns, f.startedProducer, f.startedPuller = nil, nil, nil
}

func resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{*nameServer})
}

// newInstanceName gives a client connections of its own, as a separate process has.
func newInstanceName() string {
	return fmt.Sprint("instance-", instances.Add(1))
}

func consumerOptions(group string, more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNsResolver(resolver()),
		consumer.WithInstance(newInstanceName()),
		consumer.WithGroupName(group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, more...)
}

// newAdmin is never shared, because an admin keeps the first route that it sees.
func (f *fixture) newAdmin() admin.Admin {
	client, err := admin.NewAdmin(admin.WithResolver(resolver()))
	succeed(f.T, err)
	return client
}

func (f *fixture) producerOptions(selector producer.QueueSelector, more ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNsResolver(resolver()),
		producer.WithInstanceName(newInstanceName()),
		producer.WithGroupName(f.topic + "-producer"),
		producer.WithQueueSelector(selector),
		// A retry would hide the broker's first answer.
		producer.WithRetry(0),
	}, more...)
}

func (f *fixture) newProducer(selector producer.QueueSelector, more ...producer.Option) rocketmq.Producer {
	client, err := rocketmq.NewProducer(f.producerOptions(selector, more...)...)
	succeed(f.T, err)
	succeed(f.T, client.Start())
	f.shutdowns = append(f.shutdowns, client.Shutdown)
	return client
}

// producer sends each message to the queue that the message names.
func (f *fixture) producer() rocketmq.Producer {
	if f.startedProducer == nil {
		f.startedProducer = f.newProducer(producer.NewManualQueueSelector())
	}
	return f.startedProducer
}

func (f *fixture) newPullConsumer(group, topic, tags string) rocketmq.PullConsumer {
	client, err := rocketmq.NewPullConsumer(consumerOptions(group)...)
	succeed(f.T, err)
	succeed(f.T, client.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: tags}))
	succeed(f.T, client.Start())
	f.shutdowns = append(f.shutdowns, client.Shutdown)
	return client
}

// newPuller returns a consumer for PullFrom. The client must subscribe to something, and then
// pulls it in the background, so it is given a topic of its own that stays empty.
func (f *fixture) newPuller(group, tags string) rocketmq.PullConsumer {
	idle := f.topic + "-idle"
	f.createQueue(idle)
	return f.newPullConsumer(group, idle, tags)
}

func (f *fixture) puller() rocketmq.PullConsumer {
	if f.startedPuller == nil {
		f.startedPuller = f.newPuller(f.topic+"-puller", "*")
	}
	return f.startedPuller
}

// createTopic creates the topic and returns its queues in order.
func (f *fixture) createTopic(queueCount int) []*primitive.MessageQueue {
	f.Helper()
	f.configure(f.topic, queueCount, readWrite)
	return f.awaitQueues(f.topic, queueCount)
}

// createQueue creates another topic, with one queue.
func (f *fixture) createQueue(topic string) *primitive.MessageQueue {
	f.Helper()
	f.configure(topic, 1, readWrite)
	return f.awaitQueues(topic, 1)[0]
}

// configure creates or changes a topic. The client ignores the broker's response code, so only
// the route can show that it worked.
func (f *fixture) configure(topic string, queueCount, permission int) {
	client := f.newAdmin()
	defer client.Close()
	succeed(f.T, client.CreateTopic(f.Context(),
		admin.WithBrokerAddrCreate(*broker),
		admin.WithTopicCreate(topic),
		admin.WithReadQueueNums(queueCount),
		admin.WithWriteQueueNums(queueCount),
		admin.WithPerm(permission),
	))
}

func (f *fixture) deleteTopic() {
	f.Helper()
	client := f.newAdmin()
	defer client.Close()
	succeed(f.T, client.DeleteTopic(f.Context(), admin.WithTopicDelete(f.topic)))
	f.awaitQueues(f.topic, 0)
}

// awaitQueues waits until the topic's route offers so many queues to producers.
func (f *fixture) awaitQueues(topic string, count int) (queues []*primitive.MessageQueue) {
	f.Helper()
	eventually(f.T, count, func() int {
		client := f.newAdmin()
		defer client.Close()
		var err error
		queues, err = client.FetchPublishMessageQueues(f.Context(), topic)
		if err != nil && !strings.Contains(err.Error(), "topic not exist") {
			f.Fatal(err)
		}
		return len(queues)
	}, "writable queues of "+topic)
	return queues
}

func message(queue *primitive.MessageQueue, text string) *primitive.Message {
	return &primitive.Message{Topic: queue.Topic, Queue: queue, Body: []byte(text)}
}

// tagged returns a message whose body is its tag.
func tagged(queue *primitive.MessageQueue, tag string) *primitive.Message {
	return message(queue, tag).WithTag(tag)
}

// send sends one message, or several as a batch.
func (f *fixture) send(messages ...*primitive.Message) *primitive.SendResult {
	f.Helper()
	reply, err := f.producer().SendSync(f.Context(), messages...)
	succeed(f.T, err)
	equal(f.T, primitive.SendOK, reply.Status, "the send's status")
	return reply
}

// deal sends numbered messages to the queues in turn, and returns their texts.
func (f *fixture) deal(prefix string, count int, queues ...*primitive.MessageQueue) []string {
	f.Helper()
	texts := numbered(prefix, count)
	for index, text := range texts {
		f.send(message(queues[index%len(queues)], text))
	}
	return texts
}

// pull is a long poll, the only kind that this client makes.
func (f *fixture) pull(queue *primitive.MessageQueue, offset int64, limit int) *primitive.PullResult {
	f.Helper()
	result, err := f.puller().PullFrom(f.Context(), queue, offset, limit)
	succeed(f.T, err)
	return result
}

// read returns everything in a queue that is not empty. Its offsets must count up from 0.
func (f *fixture) read(queue *primitive.MessageQueue) (messages []*primitive.MessageExt) {
	f.Helper()
	for {
		result := f.pull(queue, int64(len(messages)), 32)
		equal(f.T, primitive.PullFound, result.Status, "the pull's status")
		for _, message := range result.GetMessageExts() {
			equal(f.T, int64(len(messages)), message.QueueOffset, "the record's offset")
			messages = append(messages, message)
		}
		equal(f.T, int64(len(messages)), result.NextBeginOffset, "the next offset")
		if result.NextBeginOffset == result.MaxOffset {
			return messages
		}
	}
}

// readOnceItHolds waits until a queue has so many messages, and requires that it has no more.
func (f *fixture) readOnceItHolds(count int, queue *primitive.MessageQueue) (messages []*primitive.MessageExt) {
	f.Helper()
	eventually(f.T, count, func() int {
		messages = f.read(queue)
		return len(messages)
	}, "messages in "+queue.Topic)
	return messages
}

// expectRefusal checks the response code in an error, which the client gives only as text.
func (f *fixture) expectRefusal(code int, err error) {
	f.Helper()
	if err == nil || !strings.Contains(strings.ToLower(err.Error()), fmt.Sprintf("code: %d,", code)) {
		f.Fatalf("expected response code %d, got %v", code, err)
	}
}

// expectNoRoute checks that a new producer finds no queue to send to.
func (f *fixture) expectNoRoute() {
	f.Helper()
	client := f.newProducer(producer.NewRoundRobinQueueSelector())
	_, err := client.SendSync(f.Context(), primitive.NewMessage(f.topic, []byte("refused")))
	if err == nil || !strings.Contains(err.Error(), "route info not found") {
		f.Fatalf("expected a send to find no route, got %v", err)
	}
}
