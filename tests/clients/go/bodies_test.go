package goclient

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// numbered returns prefix-0, prefix-1 and so on.
func numbered(prefix string, count int) []string {
	var texts []string
	for number := range count {
		texts = append(texts, fmt.Sprintf("%s-%d", prefix, number))
	}
	return texts
}

func bodies(messages []*primitive.MessageExt) []string {
	var texts []string
	for _, message := range messages {
		texts = append(texts, string(message.Body))
	}
	return texts
}

func sorted(texts []string) []string {
	return slices.Sorted(slices.Values(texts))
}

// noise returns bytes that do not compress, and are the same for the same seed.
func noise(seed int32, length int) []byte {
	source := rand.NewPCG(uint64(seed), 0)
	bytes := make([]byte, length)
	for index := range bytes {
		bytes[index] = byte(source.Uint64())
	}
	return bytes
}
