package goclient

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// timed sets one of the timer properties, for which this client has no setters.
func timed(queue *primitive.MessageQueue, text, property string, value int64) *primitive.Message {
	timer := message(queue, text)
	timer.WithProperty(property, strconv.FormatInt(value, 10))
	return timer
}

func TestFeaturesLevelsAndTimersAreNeverEarly(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	// Known to be pulling, so that it would see an early message early.
	member := f.join("*")
	texts := f.deal("ready", 1, queue)
	member.expectExactly(texts)

	earliest := map[string]time.Time{}
	send := func(delayed *primitive.Message, due time.Time) {
		texts = append(texts, string(delayed.Body))
		earliest[string(delayed.Body)] = due
		f.send(delayed)
	}
	send(message(queue, "level 1").WithDelayTimeLevel(1), time.Now().Add(time.Second))
	send(message(queue, "level 2").WithDelayTimeLevel(2), time.Now().Add(2*time.Second))
	send(timed(queue, "seconds", "TIMER_DELAY_SEC", 2), time.Now().Add(2*time.Second))
	send(timed(queue, "millis", "TIMER_DELAY_MS", 1234), time.Now().Add(1234*time.Millisecond))
	dueMs := time.Now().UnixMilli() + 1500
	send(timed(queue, "time", "TIMER_DELIVER_MS", dueMs), time.UnixMilli(dueMs))
	member.expectExactly(texts)
	for _, delivery := range member.deliveries() {
		if due := earliest[string(delivery.Body)]; delivery.arrival.Before(due) {
			t.Fatalf("%s came %v early", delivery.Body, due.Sub(delivery.arrival))
		}
	}
}

func TestFeaturesATimeInThePastIsDeliveredAtOnce(t *testing.T) {
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	f.send(timed(queue, "past", "TIMER_DELIVER_MS", time.Now().Add(-time.Minute).UnixMilli()))
	f.send(message(queue, "plain"))
	equal(t, []string{"past", "plain"}, bodies(f.read(queue)), "bodies")
}

func TestFeaturesATimerReachesAtMost366DaysAhead(t *testing.T) {
	const limitSeconds = 366 * 24 * 60 * 60
	f := parallelFixture(t)
	queue := f.createTopic(1)[0]
	f.send(timed(queue, "furthest", "TIMER_DELAY_SEC", limitSeconds))
	_, err := f.producer().SendSync(t.Context(), timed(queue, "beyond", "TIMER_DELAY_SEC", limitSeconds+1))
	// The client passes on the broker's remark, but not this code.
	if err == nil || !strings.Contains(err.Error(), "366 days") {
		t.Fatalf("expected a refusal that names the limit, got %v", err)
	}
}
