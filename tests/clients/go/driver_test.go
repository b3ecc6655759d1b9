// Scenarios for the Go client. They are built with "go test -c" and run against a broker that the
// Rust side starts; a test's name begins with its suite.
package goclient

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"
)

// For anything that is not a claim about time. Long, because test machines are often busy.
const patience = 60 * time.Second

var (
	nameServer = flag.String("name-server", "", "the name server's host:port")
	broker     = flag.String("broker", "", "the broker's host:port")
	answers    = bufio.NewScanner(os.Stdin)
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *nameServer == "" || *broker == "" {
		fmt.Println("-name-server and -broker are required; `cargo test --test clients` supplies them")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// ask has the broker stopped or started, and returns once that is done.
func ask(t *testing.T, action string) {
	t.Helper()
	fmt.Println("please " + action)
	answers.Scan()
	equal(t, "done", answers.Text(), "the answer to "+action)
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, expected, actual T, subject string) {
	t.Helper()
	if !reflect.DeepEqual(expected, actual) {
		t.Fatalf("%s: expected %v, got %v", subject, expected, actual)
	}
}

func eventually[T any](t *testing.T, expected T, actual func() T, subject string) {
	t.Helper()
	within(t, patience, expected, actual, subject)
}

func within[T any](t *testing.T, limit time.Duration, expected T, actual func() T, subject string) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for latest := actual(); !reflect.DeepEqual(expected, latest); latest = actual() {
		if time.Now().After(deadline) {
			t.Fatalf("%s after %v: expected %v, got %v", subject, limit, expected, latest)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
