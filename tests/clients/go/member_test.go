package goclient

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// A member is a push consumer in the fixture's group that records its queues and what it is given.
type member struct {
	*fixture
	client   rocketmq.PushConsumer
	lock     sync.Mutex
	received []string
	share    []*primitive.MessageQueue
}

func (f *fixture) join(tags string, options ...consumer.Option) *member {
	f.Helper()
	m := &member{fixture: f}
	options = append(options, consumer.WithStrategy(m.allocate))
	var err error
	m.client, err = rocketmq.NewPushConsumer(consumerOptions(f.group, options...)...)
	succeed(f.T, err)
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: tags}
	succeed(f.T, m.client.Subscribe(f.topic, selector, m.consume))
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

func (m *member) texts() []string {
	m.lock.Lock()
	defer m.lock.Unlock()
	return sorted(m.received)
}

func (m *member) consume(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.received = append(m.received, bodies(messages)...)
	return consumer.ConsumeSuccess, nil
}

func (m *member) allocate(group, id string, all []*primitive.MessageQueue, ids []string) []*primitive.MessageQueue {
	share := consumer.AllocateByAveragely(group, id, all, ids)
	if len(all) > 0 && all[0].Topic == m.topic {
		m.lock.Lock()
		defer m.lock.Unlock()
		m.share = share
	}
	return share
}
