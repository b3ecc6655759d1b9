package goclient

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// A delivery notes a message's count of retries on arrival, since the client may change it later.
type delivery struct {
	*primitive.MessageExt
	retries int32
	arrival time.Time
}

// A behaviour says what a member subscribes to and how it consumes.
type behaviour struct {
	selector consumer.MessageSelector
	// An ordered member asks for every queue, so that only the broker's locks keep members apart.
	ordered bool
	fails   func(*primitive.MessageExt) bool
}

// A member is a push consumer in the fixture's group that records its queues and what it is given.
type member struct {
	*fixture
	behaviour
	client   rocketmq.PushConsumer
	lock     sync.Mutex
	received []delivery
	share    []*primitive.MessageQueue
}

func (f *fixture) join(tags string, options ...consumer.Option) *member {
	f.Helper()
	return f.joinAs(behaviour{selector: consumer.MessageSelector{Type: consumer.TAG, Expression: tags}}, options...)
}

func (f *fixture) joinAs(behaviour behaviour, options ...consumer.Option) *member {
	f.Helper()
	m := &member{fixture: f, behaviour: behaviour}
	options = append(options, consumer.WithStrategy(m.allocate), consumer.WithConsumerOrder(m.ordered))
	var err error
	m.client, err = rocketmq.NewPushConsumer(consumerOptions(f.group, options...)...)
	succeed(f.T, err)
	succeed(f.T, m.client.Subscribe(f.topic, m.selector, m.consume))
	succeed(f.T, m.client.Start())
	f.shutdowns = append(f.shutdowns, m.client.Shutdown)
	return m
}

// leave stops the member once it has noted the offsets of all it was given, so that they are
// committed. This client never unregisters: the broker has to notice the closed connection.
func (m *member) leave() {
	m.Helper()
	eventually(m.T, 0, func() int64 { return m.client.GetOffsetDiffMap()[m.topic] }, "the member's lag")
	succeed(m.T, m.client.Shutdown())
}

func (m *member) queues() []*primitive.MessageQueue {
	m.lock.Lock()
	defer m.lock.Unlock()
	return m.share
}

// expectExactly waits for these messages, each once, and no others.
func (m *member) expectExactly(texts []string) {
	m.Helper()
	eventually(m.T, sorted(texts), m.texts, "messages received")
}

// expectAtLeast waits for these messages. A rebalance may repeat others.
func (m *member) expectAtLeast(texts []string) {
	m.Helper()
	eventually(m.T, sorted(texts), func() []string {
		others := func(text string) bool { return !slices.Contains(texts, text) }
		return slices.Compact(slices.DeleteFunc(m.texts(), others))
	}, "messages received")
}

// expectAttempts waits for these deliveries in this order, each given as its text and its count of retries.
func (m *member) expectAttempts(attempts ...string) {
	m.Helper()
	eventually(m.T, attempts, func() (seen []string) {
		for _, delivery := range m.deliveries() {
			seen = append(seen, fmt.Sprintf("%s %d", delivery.Body, delivery.retries))
		}
		return seen
	}, "attempts")
}

func (m *member) deliveries() []delivery {
	m.lock.Lock()
	defer m.lock.Unlock()
	return slices.Clone(m.received)
}

func (m *member) texts() (texts []string) {
	for _, delivery := range m.deliveries() {
		texts = append(texts, string(delivery.Body))
	}
	return sorted(texts)
}

func (m *member) consume(call context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	m.lock.Lock()
	for _, message := range messages {
		m.received = append(m.received, delivery{message, message.ReconsumeTimes, time.Now()})
	}
	m.lock.Unlock()
	switch {
	case m.fails == nil || !slices.ContainsFunc(messages, m.fails):
		return consumer.ConsumeSuccess, nil
	case m.ordered:
		orderly, _ := primitive.GetOrderlyCtx(call)
		orderly.SuspendCurrentQueueTimeMillis = 50
		return consumer.SuspendCurrentQueueAMoment, nil
	default:
		return consumer.ConsumeRetryLater, nil
	}
}

func (m *member) allocate(group, id string, all []*primitive.MessageQueue, ids []string) []*primitive.MessageQueue {
	share := consumer.AllocateByAveragely(group, id, all, ids)
	if m.ordered {
		share = all
	}
	if len(all) > 0 && all[0].Topic == m.topic {
		m.lock.Lock()
		defer m.lock.Unlock()
		m.share = share
	}
	return share
}
