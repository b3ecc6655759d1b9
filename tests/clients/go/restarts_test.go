package goclient

import (
	"testing"
	"time"
)

// Four times the half second within which the broker writes a commit that it has not answered.
const commitWriteTime = 2 * time.Second

func TestRestartAcknowledgedMessagesSurviveKills(t *testing.T) {
	load := newLoad(newFixture(t))
	// Each round appends to a recovered log, and checks the earlier rounds again.
	for _, start := range []string{"start", "start with other cores", "start"} {
		load.interrupt("kill", start)
		load.verify()
	}
}

func TestRestartAcknowledgedMessagesSurviveSigterm(t *testing.T) {
	load := newLoad(newFixture(t))
	load.interrupt("terminate", "start")
	load.verify()
}

func TestRestartConsumerOffsetsSurviveSigtermAndAKill(t *testing.T) {
	f := newFixture(t)
	queues := f.createTopic(4)
	f.consumeRound(queues, 1)
	f.restart("terminate", "start")

	f.consumeRound(queues, 2)
	time.Sleep(commitWriteTime)
	f.restart("kill", "start with other cores")
	f.consumeRound(queues, 3)
}

func (f *fixture) restart(stop, start string) {
	f.Helper()
	ask(f.T, stop)
	// While the broker is down, so that a departing client cannot repair what was lost.
	f.disconnect()
	ask(f.T, start)
}
