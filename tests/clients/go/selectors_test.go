package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
)

// The client leaves SQL92 wholly to the broker.
func TestFeaturesAPushConsumerGetsWhatItsSelectorMatches(t *testing.T) {
	checkSelector(parallelFixture(t), func() {})
}

func TestRestartAPushConsumerGetsWhatItsSelectorMatchesAcrossAKill(t *testing.T) {
	f := newFixture(t)
	checkSelector(f, func() { f.restart("kill", "start with other cores") })
}

func checkSelector(f *fixture, midway func()) {
	queue := f.createTopic(1)[0]
	for _, tag := range []string{"blue", "red", "绿色"} {
		for _, size := range []string{"1", "2", "3", "4"} {
			sized := message(queue, tag+size).WithTag(tag)
			sized.WithProperty("size", size)
			f.send(sized)
		}
		f.send(tagged(queue, tag))
	}
	midway()
	const expression = "TAGS IN ('red', '绿色') AND (size BETWEEN 2 AND 3 OR size IS NULL)"
	member := f.joinAs(behaviour{selector: consumer.MessageSelector{Type: consumer.SQL92, Expression: expression}})
	member.expectExactly([]string{"red2", "red3", "red", "绿色2", "绿色3", "绿色"})
}
