package sandbox

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	"github.com/vipsmith/vipsmith/schema"
)

const (
	childName = "vipsmith-evaluate"
	// The Go runtime uses the same words when the kernel refuses it memory.
	outOfMemory = "out of memory"
)

// A hook here, and not in main, lets every program and test that evaluates
// documents be its own child.
func init() {
	if len(os.Args) != 2 || os.Args[0] != childName {
		return
	}
	memory, err := strconv.ParseInt(os.Args[1], 10, 64)
	if err != nil {
		die(err.Error())
	}
	// A signal to the whole process group is for the parent to handle.
	signal.Ignore(os.Interrupt, syscall.SIGHUP, syscall.SIGTERM)
	confine(memory)
	debug.SetMemoryLimit(memory / 10 * 9)
	debug.SetGCPercent(300)
	go watchMemory(uint64(memory))
	serve()
}

func die(reason string) {
	fmt.Fprintln(os.Stderr, reason)
	os.Exit(1)
}

func serve() {
	jobs := make(chan Job)
	// Reading on while a job runs ends the child as soon as its parent is gone.
	go func() {
		for input := gob.NewDecoder(bufio.NewReader(os.Stdin)); ; {
			var job Job
			if err := input.Decode(&job); err != nil {
				die(err.Error())
			}
			jobs <- job
		}
	}()
	output := gob.NewEncoder(os.Stdout)
	for job := range jobs {
		var result schema.Result
		if job.View == nil {
			result = schema.Evaluate(job.Files, job.Dir)
		} else {
			result.Diagnostics = schema.CheckPolicy(job.Files, job.Dir, job.View)
		}
		if err := output.Encode(result); err != nil {
			die(err.Error())
		}
	}
}

// watchMemory enforces the cap on every system. On Linux, the kernel also stops
// an allocation that is too sudden for it.
func watchMemory(limit uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(20 * time.Millisecond) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > limit {
			die(outOfMemory)
		}
	}
}
