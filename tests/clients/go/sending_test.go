package goclient

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const bodyLimitBytes = 4 << 20

func TestEverydaySyncSendsAreStoredWhereTheReplySays(t *testing.T) {
	f := parallelFixture(t)
	for _, queue := range f.createTopic(4) {
		texts := numbered(fmt.Sprint("queue", queue.QueueId), 40)
		var replies []*primitive.SendResult
		for _, text := range texts {
			replies = append(replies, f.send(message(queue, text)))
		}
		stored := f.read(queue)
		equal(t, texts, bodies(stored), "bodies")
		for offset, reply := range replies {
			equal(t, queue, reply.MessageQueue, "the reply's queue")
			equal(t, int64(offset), reply.QueueOffset, "the reply's offset")
			equal(t, reply.MsgID, stored[offset].MsgId, "the unique id")
			equal(t, reply.OffsetMsgID, stored[offset].OffsetMsgId, "the offset id")
			equal(t, *broker, stored[offset].StoreHost, "the store host")
		}
	}
}

func TestEverydayAsyncSendsEachGetTheirOwnOffset(t *testing.T) {
	f := parallelFixture(t)
	queues := f.createTopic(4)
	texts := numbered("async", 400)
	var replies sync.Map
	for index, text := range texts {
		record := func(_ context.Context, reply *primitive.SendResult, err error) {
			if err != nil {
				replies.Store(text, err)
			} else {
				replies.Store(text, fmt.Sprint(reply.MessageQueue.QueueId, "/", reply.QueueOffset))
			}
		}
		succeed(t, f.producer().SendAsync(t.Context(), record, message(queues[index%4], text)))
	}
	replyTo := func(text string) any {
		reply, _ := replies.Load(text)
		return reply
	}
	for _, text := range texts {
		eventually(t, true, func() bool { return replyTo(text) != nil }, "whether "+text+" has a reply")
	}
	for _, queue := range queues {
		stored := bodies(f.read(queue))
		equal(t, len(texts)/4, len(stored), "messages in a queue")
		for offset, text := range stored {
			equal[any](t, fmt.Sprint(queue.QueueId, "/", offset), replyTo(text), "the reply to "+text)
		}
	}
}

func TestEverydayOneWaySendsAreStoredInOrder(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	texts := numbered("one-way", 100)
	for _, text := range texts {
		succeed(t, f.producer().SendOneWay(t.Context(), message(queue, text)))
	}
	eventually(t, texts, func() []string { return bodies(f.read(queue)) }, "bodies")
}

func TestEverydayBatchMembersTakeConsecutiveOffsets(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(2)[1]
	f.send(message(queue, "before"))
	tags := numbered("member", 50)
	var batch []*primitive.Message
	for _, tag := range tags {
		batch = append(batch, tagged(queue, tag))
	}
	reply := f.send(batch...)
	equal(t, 1, reply.QueueOffset, "the batch's first offset")
	equal(t, 51, f.send(message(queue, "after")).QueueOffset, "the next offset")

	members := f.read(queue)[1:51]
	equal(t, tags, bodies(members), "bodies")
	var offsetIds []string
	for index, member := range members {
		equal(t, tags[index], member.GetTags(), "the tag")
		offsetIds = append(offsetIds, member.OffsetMsgId)
	}
	equal(t, strings.Split(reply.OffsetMsgID, ","), offsetIds, "offset ids")
}

func TestEverydayACompressedBodyIsStoredCompressed(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	text := strings.Repeat("squeeze ", 10_000)
	f.send(message(queue, text))
	stored := f.read(queue)[0]
	equal(t, true, text == string(stored.Body), "whether the body is intact")
	equal(t, primitive.FlagCompressed, stored.SysFlag&primitive.FlagCompressed, "the compression flag")
	equal(t, true, int(stored.StoreSize) < len(text)/10, "whether the record is far smaller than the body")
}

func TestEverydayABodyNearTheLimitIsIntact(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	// The margin is for compression, which makes noise a little longer.
	body := noise(1, bodyLimitBytes-4096)
	f.send(message(queue, "before"))
	f.send(message(queue, string(body)))
	f.send(message(queue, "after"))
	stored := f.read(queue)
	equal(t, 3, len(stored), "messages")
	equal(t, true, bytes.Equal(body, stored[1].Body), "whether the body is intact")
	equal(t, "after", string(stored[2].Body), "the following body")
}

func TestEverydayAwkwardTextInPropertiesIsIntact(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	properties := map[string]string{
		primitive.PropertyTags: `订单"é\🚀`,
		primitive.PropertyKeys: `ключ "quoted" back\slash`,
		"名前":                   "値 🚀",
		"json":                 `{"path":"C:\\new\u0041/"}`,
		"spacing":              "a\tb\r\nc\u2028d",
		"markup":               "<a>&</a>", // Go's JSON escapes these.
		`ends"with`:            `\`,
	}
	awkward := func() *primitive.Message {
		message := message(queue, "awkward")
		message.Flag = -7
		for name, value := range properties {
			message.WithProperty(name, value)
		}
		return message
	}
	// A single send carries its properties in the header, and a batch in the body.
	f.send(awkward())
	f.send(awkward(), awkward())

	stored := f.read(queue)
	equal(t, 3, len(stored), "messages")
	for _, message := range stored {
		equal(t, -7, message.Flag, "the flag")
		for name, value := range properties {
			equal(t, value, message.GetProperty(name), name)
		}
	}
}
