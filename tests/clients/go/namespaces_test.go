package goclient

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestFeaturesNamespacesKeepMessagesApart(t *testing.T) {
	checkNamespaces(t, parallelFixture(t), func() {})
}

func TestRestartNamespacesKeepMessagesApartAcrossAKill(t *testing.T) {
	f := newFixture(t)
	checkNamespaces(t, f, func() { f.restart("kill", "start with other cores") })
}

func checkNamespaces(t *testing.T, f *fixture, midway func()) {
	namespaces := []string{"east", "west"}
	for _, namespace := range namespaces {
		f.createQueue(namespace + "%" + f.topic)
		client := f.newProducer(producer.NewRoundRobinQueueSelector(), producer.WithNamespace(namespace))
		_, err := client.SendSync(t.Context(), primitive.NewMessage(f.topic, []byte(namespace)))
		succeed(t, err)
	}
	midway()
	for _, namespace := range namespaces {
		f.join("*", consumer.WithNamespace(namespace)).expectExactly([]string{namespace})
	}
}
