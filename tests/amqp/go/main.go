// What applications do with amqp091-go. Its argument is a URL. It panics if anything is wrong.
package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal(actual, expected any) {
	if !reflect.DeepEqual(actual, expected) {
		panic(fmt.Sprintf("expected %.200v, and got %.200v", expected, actual))
	}
}

func queue(channel *amqp.Channel, arguments amqp.Table) string {
	return must(channel.QueueDeclare("test."+rand.Text(), true, false, false, false, arguments)).Name
}

func depth(channel *amqp.Channel, queue string) int {
	return must(channel.QueueDeclarePassive(queue, true, false, false, false, nil)).Messages
}

func consume(channel *amqp.Channel, queue string) <-chan amqp.Delivery {
	return must(channel.Consume(queue, "", false, false, false, false, nil))
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func workQueue(connection *amqp.Connection, channel *amqp.Channel) {
	exchange, work := "test."+rand.Text(), queue(channel, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	check(channel.ExchangeDeclare(exchange, amqp.ExchangeTopic, true, false, false, false, nil))
	check(channel.QueueBind(work, "*.new", exchange, false, nil))
	check(channel.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	for number := range 1000 {
		message := persistent(strconv.Itoa(number))
		confirms = append(confirms, must(channel.PublishWithDeferredConfirm(exchange, "a.new", true, false, message)))
	}
	for _, confirm := range confirms {
		equal(confirm.Wait(), true)
	}
	worker := must(connection.Channel())
	check(worker.Qos(50, 0, false))
	deliveries := consume(worker, work)
	for number := range 1000 {
		delivery := <-deliveries
		equal(string(delivery.Body), strconv.Itoa(number))
		check(delivery.Ack(false))
	}
	check(worker.Close())
	equal(depth(channel, work), 0)
}

func contents(_ *amqp.Connection, channel *amqp.Channel) {
	own := must(channel.QueueDeclare("", false, true, true, false, nil)).Name
	deliveries := consume(channel, own)
	headers := amqp.Table{
		"int8": int8(-1), "byte": byte(200), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4),
		"uint16": uint16(5), "uint32": uint32(6), "float32": float32(0.5), "float64": 0.25, "nil": nil,
		"decimal": amqp.Decimal{Scale: 2, Value: 123}, "time": time.Unix(1000, 0), "bytes": []byte{0, 255},
		"array": []any{"a", true, amqp.Table{"b": "c"}},
	}
	for _, body := range [][]byte{nil, bytes.Repeat([]byte("long"), 100_000)} {
		check(channel.Publish("", own, false, false, amqp.Publishing{Headers: headers, Body: body}))
		delivery := <-deliveries
		equal(delivery.Headers, headers)
		equal(string(delivery.Body), string(body))
	}
}

func returns(_ *amqp.Connection, channel *amqp.Channel) {
	returned := channel.NotifyReturn(make(chan amqp.Return, 1))
	check(channel.Publish(amqp.DefaultExchange, rand.Text(), true, false, persistent("lost")))
	message := <-returned
	equal([]any{int(message.ReplyCode), string(message.Body)}, []any{amqp.NoRoute, "lost"})
}

func retries(_ *amqp.Connection, channel *amqp.Channel) {
	work := "test." + rand.Text()
	wait := queue(channel, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": work, "x-message-ttl": 50})
	toWait := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait}
	must(channel.QueueDeclare(work, true, false, false, false, toWait))
	deliveries := consume(channel, work)
	check(channel.Publish("", work, false, false, persistent("m")))
	check((<-deliveries).Nack(false, true))
	delivery := <-deliveries
	equal(delivery.Redelivered, true)
	for count := range int64(2) {
		check(delivery.Reject(false))
		delivery = <-deliveries
		death := delivery.Headers["x-death"].([]any)[0].(amqp.Table)
		equal([]any{death["reason"], death["count"]}, []any{"expired", count + 1})
	}
}

func transactions(_ *amqp.Connection, channel *amqp.Channel) {
	target := queue(channel, nil)
	check(channel.Tx())
	check(channel.Publish("", target, false, false, persistent("undone")))
	check(channel.TxRollback())
	check(channel.Publish("", target, false, false, persistent("done")))
	check(channel.TxCommit())
	equal(depth(channel, target), 1)
	equal(string((<-consume(channel, target)).Body), "done")
}

func cancellationAndRefusal(_ *amqp.Connection, channel *amqp.Channel) {
	doomed := queue(channel, nil)
	deliveries := consume(channel, doomed)
	must(channel.QueueDelete(doomed, false, false, false))
	_, isOpen := <-deliveries
	equal(isOpen, false)
	_, _, err := channel.Get(doomed, true)
	refusal, _ := errors.AsType[*amqp.Error](err)
	equal([]any{refusal.Code, refusal.Recover}, []any{amqp.NotFound, true})
}

func main() {
	// The panic shows where each goroutine waits.
	time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic("it never finished")
	})
	connection := must(amqp.Dial(os.Args[1]))
	var running sync.WaitGroup
	for _, scenario := range []func(*amqp.Connection, *amqp.Channel){
		workQueue, contents, returns, retries, transactions, cancellationAndRefusal,
	} {
		running.Go(func() { scenario(connection, must(connection.Channel())) })
	}
	running.Wait()
	check(connection.Close())
}
