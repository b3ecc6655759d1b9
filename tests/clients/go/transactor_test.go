package goclient

import (
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const (
	commit   = primitive.CommitMessageState
	rollBack = primitive.RollbackMessageState
	unknown  = primitive.UnknowState
)

// A script gives the answers to each message's checks. The last is repeated; without any it is unknown.
type script map[string][]primitive.LocalTransactionState

// A transactor is a transactional producer that follows a script and counts the broker's checks.
type transactor struct {
	*fixture
	client  rocketmq.TransactionProducer
	queue   *primitive.MessageQueue
	answers script
	local   func() primitive.LocalTransactionState
	lock    sync.Mutex
	checked map[string]int
}

func (f *fixture) newTransactor(queue *primitive.MessageQueue, answers script) *transactor {
	f.Helper()
	answers["marker"] = []primitive.LocalTransactionState{commit}
	x := &transactor{fixture: f, queue: queue, answers: answers, checked: map[string]int{}}
	options := f.producerOptions(producer.NewManualQueueSelector(), producer.WithGroupName(f.group))
	var err error
	x.client, err = rocketmq.NewTransactionProducer(x, options...)
	succeed(f.T, err)
	succeed(f.T, x.client.Start())
	f.shutdowns = append(f.shutdowns, x.client.Shutdown)
	return x
}

func (x *transactor) transact(text string, outcome primitive.LocalTransactionState) {
	x.Helper()
	x.transactWith(text, func() primitive.LocalTransactionState { return outcome })
}

func (x *transactor) transactWith(text string, local func() primitive.LocalTransactionState) {
	x.Helper()
	x.local = local
	reply, err := x.client.SendMessageInTransaction(x.Context(), message(x.queue, text))
	succeed(x.T, err)
	equal(x.T, primitive.SendOK, reply.Status, "the send's status")
}

// expectFinally sends a marker that only a check commits. By its arrival earlier messages have had
// their turn, and the queue must hold these, each once, and no others.
func (x *transactor) expectFinally(texts ...string) {
	x.Helper()
	x.transact("marker", unknown)
	texts = append(texts, "marker")
	equal(x.T, sorted(texts), sorted(bodies(x.readOnceItHolds(len(texts), x.queue))), "bodies")
}

func (x *transactor) checks(text string) int {
	x.lock.Lock()
	defer x.lock.Unlock()
	return x.checked[text]
}

func (x *transactor) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return x.local()
}

func (x *transactor) CheckLocalTransaction(half *primitive.MessageExt) primitive.LocalTransactionState {
	x.lock.Lock()
	defer x.lock.Unlock()
	text := string(half.Body)
	x.checked[text]++
	if inTurn := x.answers[text]; len(inTurn) > 0 {
		return inTurn[min(x.checked[text], len(inTurn))-1]
	}
	return unknown
}
