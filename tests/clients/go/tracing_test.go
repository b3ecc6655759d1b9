package goclient

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestFeaturesSendingAndConsumingLeaveATrace(t *testing.T) {
	checkTrace(t, parallelFixture(t), func() {})
}

func TestRestartSendingAndConsumingLeaveATraceAcrossAKill(t *testing.T) {
	f := newFixture(t)
	checkTrace(t, f, func() { f.restart("kill", "start with other cores") })
}

func checkTrace(t *testing.T, f *fixture, midway func()) {
	queue := f.createTopic(1)[0]
	// Unlike the Java client, this one drops its traces unless the broker has made their topic.
	traces := f.awaitQueues("RMQ_SYS_TRACE_TOPIC", 1)[0]
	config := &primitive.TraceConfig{GroupName: f.group, Resolver: resolver()}
	f.join("*", consumer.WithTrace(config))
	client := f.newProducer(producer.NewManualQueueSelector(), producer.WithTrace(config))
	sent, err := client.SendSync(t.Context(), message(queue, "traced"))
	succeed(t, err)

	traced := func() (steps []string) {
		// A trace holds entries that end in U+0002, whose fields end in U+0001. The first names the step.
		for entry := range strings.SplitSeq(strings.Join(bodies(f.read(traces)), ""), "\x02") {
			if fields := strings.Split(entry, "\x01"); slices.Contains(fields, sent.MsgID) {
				steps = append(steps, fields[0])
			}
		}
		return sorted(steps)
	}
	all := []string{"Pub", "SubAfter", "SubBefore"}
	eventually(t, all, traced, "steps traced")
	midway()
	equal(t, all, traced(), "steps still traced")
}
