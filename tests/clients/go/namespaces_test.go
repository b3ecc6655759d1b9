package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestFeaturesNamespacesKeepMessagesApart(t *testing.T) {
	f := parallelFixture(t)
	members := map[string]*member{}
	for _, namespace := range []string{"east", "west"} {
		f.createQueue(namespace + "%" + f.topic)
		members[namespace] = f.join("*", consumer.WithNamespace(namespace))
		client := f.newProducer(producer.NewRoundRobinQueueSelector(), producer.WithNamespace(namespace))
		_, err := client.SendSync(t.Context(), primitive.NewMessage(f.topic, []byte(namespace)))
		succeed(t, err)
	}
	for namespace, member := range members {
		member.expectExactly([]string{namespace})
	}
}
