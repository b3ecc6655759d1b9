// What applications do with franz-go. Its argument is a broker's address. It panics if anything is wrong.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func equal(actual, expected any) {
	if !reflect.DeepEqual(actual, expected) {
		panic(fmt.Sprintf("expected %.200v, and got %.200v", expected, actual))
	}
}

func options(topic string, own ...kgo.Opt) []kgo.Opt {
	return append(own, kgo.SeedBrokers(os.Args[1]), kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic(topic))
}

func client(topic string, own ...kgo.Opt) *kgo.Client {
	made, err := kgo.NewClient(options(topic, own...)...)
	must(err)
	return made
}

type poller interface {
	PollFetches(context.Context) kgo.Fetches
}

func take(ctx context.Context, from poller, count int) (taken []*kgo.Record) {
	for len(taken) < count {
		fetches := from.PollFetches(ctx)
		must(fetches.Err())
		taken = append(taken, fetches.Records()...)
	}
	equal(len(taken), count)
	return taken
}

func records(ctx context.Context) {
	const topic = "franz-records"
	var sent []*kgo.Record
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for _, codec := range codecs {
		producer := client(topic, kgo.ProducerBatchCompression(codec))
		for _, value := range [][]byte{nil, {}, bytes.Repeat([]byte("long"), 50_000)} {
			sent = append(sent, &kgo.Record{Key: []byte("key"), Value: value, Headers: []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{255}}}})
		}
		must(producer.ProduceSync(ctx, sent[len(sent)-3:]...).FirstErr())
		producer.Close()
	}
	consumer := client(topic, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic))
	defer consumer.Close()
	for index, record := range take(ctx, consumer, len(sent)) {
		equal([]any{record.Key, record.Value, record.Headers, record.Offset}, []any{sent[index].Key, sent[index].Value, sent[index].Headers, int64(index)})
	}
	must(consumer.CommitUncommittedOffsets(ctx))
}

func rebalances(ctx context.Context, balancer kgo.GroupBalancer) {
	topic := "franz-" + balancer.ProtocolName()
	var shares [2]atomic.Int64
	member := func(index int) *kgo.Client {
		count := func(sign int64) func(context.Context, *kgo.Client, map[string][]int32) {
			return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
				shares[index].Add(sign * int64(len(partitions[topic])))
			}
		}
		return client(topic, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic), kgo.Balancers(balancer),
			kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)))
	}
	settle := func(first, second int64) {
		for shares[0].Load() != first || shares[1].Load() != second {
			must(ctx.Err())
			time.Sleep(20 * time.Millisecond)
		}
	}
	first, second := member(0), member(1)
	defer first.Close()
	settle(4, 4)
	second.Close()
	settle(8, 0)
}

// It copies one topic to another, and aborts its first try.
func transactions(ctx context.Context) {
	const from, to = "franz-from", "franz-to"
	producer := client(from)
	defer producer.Close()
	must(producer.ProduceSync(ctx, kgo.StringRecord("input")).FirstErr())
	committed := kgo.FetchIsolationLevel(kgo.ReadCommitted())
	session, err := kgo.NewGroupTransactSession(options(to, kgo.TransactionalID(to), kgo.ConsumerGroup(from), kgo.ConsumeTopics(from), committed)...)
	must(err)
	defer session.Close()
	for _, ending := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		input := take(ctx, session, 1)[0]
		must(session.Begin())
		must(session.ProduceSync(ctx, kgo.KeyStringRecord("key", fmt.Sprint(string(input.Value), ending))).FirstErr())
		isCommitted, err := session.End(ctx, ending)
		must(err)
		equal(isCommitted, bool(ending))
	}
	consumer := client(to, kgo.ConsumeTopics(to), committed)
	defer consumer.Close()
	equal(string(take(ctx, consumer, 1)[0].Value), "inputtrue")
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var running sync.WaitGroup
	running.Go(func() { records(ctx) })
	running.Go(func() { transactions(ctx) })
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()} {
		running.Go(func() { rebalances(ctx, balancer) })
	}
	running.Wait()
}
