package goclient

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// About 10 MB, which fills several of the smallest segments on every log.
const acknowledgementsPerRound = 5000

// One sender per queue for each of these batch sizes.
var batchSizes = []int{1, 1, 1, 8}

type receipt struct {
	serial   int32
	queueId  int
	offset   int64
	offsetId string
}

// A load is senders that are still busy when the broker stops, and a ledger of what it acknowledged.
type load struct {
	*fixture
	queues   []*primitive.MessageQueue
	serials  atomic.Int32
	lock     sync.Mutex
	receipts []receipt
}

func newLoad(f *fixture) *load {
	return &load{fixture: f, queues: f.createTopic(8)}
}

// interrupt sends to every queue, and has the broker stopped and started meanwhile.
func (l *load) interrupt(stop, start string) {
	client := l.producer()
	// The client publishes a new route's queues before its broker's address, and a send from another
	// goroutine in between fails with "route info not found". So one send fetches the route alone.
	succeed(l.T, l.sendBatch(l.Context(), client, l.queues[0], 0, 1))
	target := l.acknowledged() + acknowledgementsPerRound
	failures := make(chan error, len(l.queues)*len(batchSizes))
	// The client does not fail a call when its connection closes; it waits for the time-out.
	sending, abandon := context.WithCancel(l.Context())
	defer abandon()
	var senders sync.WaitGroup
	for _, queue := range l.queues {
		for sender, batchSize := range batchSizes {
			senders.Go(func() { failures <- l.sendUntilFailure(sending, client, queue, sender, batchSize) })
		}
	}
	enough := func() bool { return l.acknowledged() >= target || len(failures) > 0 }
	eventually(l.T, true, enough, "whether enough was acknowledged")
	if len(failures) > 0 {
		l.Fatal("a send failed before the broker was stopped: ", <-failures)
	}
	l.restart(stop, start)
	abandon()
	senders.Wait()
}

// verify finds every acknowledged message where its reply said. Others may be there too, if whole.
func (l *load) verify() {
	stored := map[int32]receipt{}
	for _, queue := range l.queues {
		latestOfSender := map[string]int32{}
		for _, message := range l.read(queue) {
			serial := message.Flag
			if !bytes.Equal(loadBody(serial), message.Body) {
				l.Fatalf("message %d is damaged", serial)
			}
			if earlier, repeated := stored[serial]; repeated {
				l.Fatalf("%+v is stored again at offset %d", earlier, message.QueueOffset)
			}
			if latest := latestOfSender[message.GetTags()]; serial < latest {
				l.Fatalf("message %d is stored after message %d of the same sender", serial, latest)
			}
			latestOfSender[message.GetTags()] = serial
			stored[serial] = receipt{serial, queue.QueueId, message.QueueOffset, message.OffsetMsgId}
		}
	}
	for _, acknowledged := range l.receipts {
		equal(l.T, acknowledged, stored[acknowledged.serial], "an acknowledged message")
	}
}

func (l *load) sendUntilFailure(
	sending context.Context, client rocketmq.Producer, queue *primitive.MessageQueue, sender, batchSize int,
) error {
	for {
		if err := l.sendBatch(sending, client, queue, sender, batchSize); err != nil {
			return err
		}
	}
}

// sendBatch makes one send, and enters what it acknowledges in the ledger.
func (l *load) sendBatch(
	sending context.Context, client rocketmq.Producer, queue *primitive.MessageQueue, sender, batchSize int,
) error {
	batch := make([]*primitive.Message, batchSize)
	for index := range batch {
		// The flag carries the serial number, from which the body can be made again.
		serial := l.serials.Add(1)
		batch[index] = message(queue, string(loadBody(serial))).WithTag(strconv.Itoa(sender))
		batch[index].Flag = serial
	}
	reply, err := client.SendSync(sending, batch...)
	if err != nil {
		return err
	}
	offsetIds := strings.Split(reply.OffsetMsgID, ",")
	if reply.Status != primitive.SendOK || len(offsetIds) != batchSize {
		return fmt.Errorf("%d messages were answered with %v", batchSize, reply)
	}
	l.lock.Lock()
	for index, message := range batch {
		offset := reply.QueueOffset + int64(index)
		l.receipts = append(l.receipts, receipt{message.Flag, reply.MessageQueue.QueueId, offset, offsetIds[index]})
	}
	l.lock.Unlock()
	return nil
}

func (l *load) acknowledged() int {
	l.lock.Lock()
	defer l.lock.Unlock()
	return len(l.receipts)
}

// Lengths vary, so that records end at every position in a sector.
func loadBody(serial int32) []byte {
	return noise(serial, 1+int(serial)*131%4000)
}
