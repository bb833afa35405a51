package status

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestTheJournalKeepsTheNewestEvents(t *testing.T) {
	var journal Journal
	log := slog.New(journal.Handler()).With("host", "gw")
	for i := range 2 * maxEvents {
		log.Info(fmt.Sprint("event ", i))
	}
	log.Debug("noise")
	log.Warn("last", "error", strings.Repeat("é", maxValueLength))
	events := journal.Recent()
	if len(events) != maxEvents || events[1].Message != fmt.Sprint("event ", 2*maxEvents-1) {
		t.Errorf("%d events, the second of them %+v", len(events), events[1])
	}
	if got, want := fmt.Sprint(events[0].Level, events[0].Details), "warning[{host gw} {error "+strings.Repeat("é", maxValueLength/2)+"…}]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestABurstCannotPushOutItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var journal Journal
		log := slog.New(journal.Handler())
		log.Info("applying a commit")
		for i := range 1000 {
			log.Info("changed the kernel", "operation", i)
		}
		events := journal.Recent()
		if got := fmt.Sprint(len(events), events[0].Details, events[len(events)-1].Message); got != "12 [{operation 999} {skipped 989}]applying a commit" {
			t.Errorf("got %s", got)
		}
	})
}
